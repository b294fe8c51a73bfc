package dev.ktrial;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives each test a new {@link Cluster}, as a parameter of the test and of its {@code @BeforeEach}
 * and {@code @AfterEach} methods.
 *
 * <p>A test fails if it does not pass {@link Cluster#check()}, and any failure shows the cluster's
 * state and verdict.
 *
 * <p>On a Spring test, it also points the application at the cluster. Each test then gets a new
 * application context too, so that no consumer or producer remembers an earlier cluster.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@ExtendWith(KtrialExtension.class)
public @interface Ktrial {
    /** The topics to create, such as {@code "orders:3"}. A name alone has one partition. */
    String[] topics() default {};

    /** How many brokers to run. */
    int brokers() default 1;

    /** Broker settings by Kafka's names, such as {@code "num.partitions=3"}. */
    String[] settings() default {};

    /** Further flags of {@code ktrial serve}. */
    String[] flags() default {};

    /**
     * Whether the tests of the class share one cluster, and under Spring one context. That is quicker
     * if the application is slow to start, but each test sees the records of those before it. Fault
     * rules are still removed after each test.
     */
    boolean shared() default false;

    /** Under Spring, further properties to set to the cluster's address. */
    String[] bootstrapServersProperty() default {};
}
