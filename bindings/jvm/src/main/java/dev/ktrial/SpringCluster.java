package dev.ktrial;

import java.io.File;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.beans.factory.support.DefaultListableBeanFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.annotation.DirtiesContext.HierarchyMode;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContext;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.junit.jupiter.SpringExtension;
import org.springframework.test.context.support.AbstractTestExecutionListener;
import org.springframework.test.context.support.DependencyInjectionTestExecutionListener;
import org.springframework.test.context.support.DirtiesContextTestExecutionListener;
import org.springframework.util.FileSystemUtils;

/**
 * Gives an application context a cluster that lives as long as it does. Spring caches contexts by
 * their customizers, so two are equal if their annotations are.
 */
record SpringCluster(Ktrial annotation) implements ContextCustomizer {
    private static final String NAME = "ktrialCluster";
    private static final List<String> ADDRESS_PROPERTIES = List.of(
            "spring.kafka.bootstrap-servers",
            "spring.cloud.stream.kafka.binder.brokers",
            "spring.embedded.kafka.brokers");

    static Cluster of(ExtensionContext context) {
        return SpringExtension.getApplicationContext(context).getBean(Cluster.class);
    }

    @Override
    public void customizeContext(
            ConfigurableApplicationContext context, MergedContextConfiguration configuration) {
        var parent = context.getParent();
        boolean isInherited = parent != null && parent.containsBean(NAME);
        Cluster cluster = isInherited ? parent.getBean(Cluster.class) : startIn(context);

        Map<String, Object> addresses = new HashMap<>();
        ADDRESS_PROPERTIES.forEach(name -> addresses.put(name, cluster.bootstrapServers()));
        for (String name : annotation.bootstrapServersProperty()) {
            addresses.put(name, cluster.bootstrapServers());
        }
        // The application may have a registry of its own, so this is only there to be referred to.
        addresses.put("ktrial.schema-registry-url", cluster.schemaRegistryUrl());
        context.getEnvironment().getPropertySources().addFirst(
                new MapPropertySource("ktrial", addresses));
    }

    private Cluster startIn(ConfigurableApplicationContext context) {
        Cluster cluster = Cluster.start(annotation);
        // Kafka Streams would otherwise find the local state that it built from an earlier cluster.
        var stateDir = new File(System.getProperty("java.io.tmpdir"), "ktrial-" + UUID.randomUUID());
        context.getEnvironment().getPropertySources().addLast(new MapPropertySource(
                "ktrialDefaults", Map.of("spring.kafka.streams.state-dir", stateDir.getPath())));

        var beans = (DefaultListableBeanFactory) context.getBeanFactory();
        beans.registerSingleton(NAME, cluster);
        // Beans are destroyed in reverse order, so the cluster outlives the application's clients.
        beans.registerDisposableBean(NAME, () -> {
            cluster.close();
            FileSystemUtils.deleteRecursively(stateDir);
        });
        return cluster;
    }

    private static Ktrial annotationOf(Class<?> testClass) {
        return TestContextAnnotationUtils.findMergedAnnotation(testClass, Ktrial.class);
    }

    /** Spring finds this in {@code spring.factories}. */
    static final class Factory implements ContextCustomizerFactory {
        @Override
        public ContextCustomizer createContextCustomizer(
                Class<?> testClass, List<ContextConfigurationAttributes> attributes) {
            Ktrial annotation = annotationOf(testClass);
            return annotation == null ? null : new SpringCluster(annotation);
        }
    }

    /** Closes the context after each test, as {@code @DirtiesContext} would. */
    static final class Isolation extends AbstractTestExecutionListener {
        @Override
        public int getOrder() {
            return new DirtiesContextTestExecutionListener().getOrder();
        }

        @Override
        public void afterTestMethod(TestContext test) {
            Ktrial annotation = annotationOf(test.getTestClass());
            if (annotation != null && !annotation.shared()) {
                test.markApplicationContextDirty(HierarchyMode.EXHAUSTIVE);
                test.setAttribute(
                        DependencyInjectionTestExecutionListener.REINJECT_DEPENDENCIES_ATTRIBUTE,
                        true);
            }
        }
    }
}
