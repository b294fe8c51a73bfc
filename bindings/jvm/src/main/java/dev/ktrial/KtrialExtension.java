package dev.ktrial;

import java.util.Arrays;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.AfterTestExecutionCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.LifecycleMethodExecutionExceptionHandler;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolutionException;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;

/** Does under JUnit what {@link Ktrial} says. Under Spring, the context owns the cluster. */
final class KtrialExtension
        implements BeforeAllCallback,
                BeforeEachCallback,
                ParameterResolver,
                LifecycleMethodExecutionExceptionHandler,
                AfterTestExecutionCallback,
                AfterEachCallback,
                AfterAllCallback {
    private static final Namespace NAMESPACE = Namespace.create(KtrialExtension.class);
    // It is known by name, because most users do not have Spring.
    private static final String SPRING_EXTENSION =
            "org.springframework.test.context.junit.jupiter.SpringExtension";

    @Override
    public void beforeAll(ExtensionContext context) {
        if (!usesSpring(context)) {
            ownAnnotation(context).filter(Ktrial::shared).ifPresent(it -> start(context, it));
        }
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        boolean isOnMethod = ownAnnotation(context).isPresent();
        if (usesSpring(context)) {
            if (isOnMethod) {
                throw new ExtensionConfigurationException(
                        "Spring configures a whole class, so put @Ktrial on the class");
            }
            context.getStore(NAMESPACE).put(Cluster.class, SpringCluster.of(context));
        } else if (isOnMethod || !annotation(context).shared()) {
            start(context, annotation(context));
        }
    }

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        return parameter.getParameter().getType() == Cluster.class;
    }

    @Override
    public Cluster resolveParameter(ParameterContext parameter, ExtensionContext context) {
        if (usesSpring(context)) {
            return SpringCluster.of(context);
        }
        String advice = "each test has a Cluster of its own, so ask for it in a test or a "
                + "@BeforeEach method, or use @Ktrial(shared = true)";
        return cluster(context).orElseThrow(() -> new ParameterResolutionException(advice));
    }

    @Override
    public void handleBeforeEachMethodExecutionException(
            ExtensionContext context, Throwable failure) throws Throwable {
        cluster(context).ifPresent(cluster -> explain(failure, cluster));
        throw failure;
    }

    @Override
    public void afterTestExecution(ExtensionContext context) {
        cluster(context).ifPresent(cluster -> {
            try {
                context.getExecutionException()
                        .ifPresentOrElse(failure -> explain(failure, cluster), cluster::check);
            } catch (AssertionError failure) {
                explain(failure, cluster);
                throw failure;
            }
        });
    }

    @Override
    public void afterEach(ExtensionContext context) {
        if (annotation(context).shared()) {
            cluster(context).ifPresent(Cluster::forgetTest);
        }
        stop(context);
    }

    @Override
    public void afterAll(ExtensionContext context) {
        stop(context);
    }

    private static void start(ExtensionContext context, Ktrial annotation) {
        context.getStore(NAMESPACE).put(Cluster.class, Cluster.start(annotation));
    }

    /** A store removes only its own entries, so a test leaves the cluster of its class alone. */
    private static void stop(ExtensionContext context) {
        Cluster own = context.getStore(NAMESPACE).remove(Cluster.class, Cluster.class);
        if (own != null && !usesSpring(context)) {
            own.close();
        }
    }

    private static Optional<Cluster> cluster(ExtensionContext context) {
        Cluster cluster = context.getStore(NAMESPACE).get(Cluster.class, Cluster.class);
        return Optional.ofNullable(cluster).filter(it -> !it.isClosed());
    }

    private static void explain(Throwable failure, Cluster cluster) {
        failure.addSuppressed(new ClusterReport(cluster.report()));
    }

    private static Optional<Ktrial> ownAnnotation(ExtensionContext context) {
        return AnnotationSupport.findAnnotation(context.getElement(), Ktrial.class);
    }

    private static Ktrial annotation(ExtensionContext context) {
        return outwards(context).flatMap(it -> ownAnnotation(it).stream()).findFirst().orElseThrow();
    }

    private static boolean usesSpring(ExtensionContext context) {
        return outwards(context)
                .map(it -> AnnotationSupport.findRepeatableAnnotations(
                        it.getTestClass(), ExtendWith.class))
                .flatMap(annotations -> annotations.stream().map(ExtendWith::value))
                .flatMap(Arrays::stream)
                .anyMatch(extension -> extension.getName().equals(SPRING_EXTENSION));
    }

    private static Stream<ExtensionContext> outwards(ExtensionContext context) {
        return Stream.iterate(context, Objects::nonNull, it -> it.getParent().orElse(null));
    }

    /** It travels with the failure, so a test report or an IDE shows it in the right place. */
    private static final class ClusterReport extends Exception {
        private static final long serialVersionUID = 1;

        ClusterReport(String text) {
            super("\n" + text, null, false, false);
        }
    }
}
