package dev.ktrial;

import java.util.ArrayList;
import java.util.List;

/**
 * Describes a cluster, for {@link Cluster.Builder} and {@link Exploration}.
 *
 * @param <T> the class that each method returns, so that calls can be chained
 */
public abstract class ClusterFlags<T> {
    private final List<String> flags = new ArrayList<>();

    ClusterFlags() {}

    abstract T self();

    List<String> given() {
        return flags;
    }

    /** Adds flags of the command line. */
    public T flags(String... more) {
        flags.addAll(List.of(more));
        return self();
    }

    /** Runs this many brokers. */
    public T brokers(int count) {
        return flags("--brokers=" + count);
    }

    /** Creates a topic at the start. */
    public T topic(String name, int partitions) {
        return flags("--topic=" + name + ":" + partitions);
    }

    /** Changes a broker setting, by Kafka's name for it. */
    public T set(String name, Object value) {
        return flags("--set=" + name + "=" + value);
    }
}
