// Exactly once: a Flink job on a local cluster, which resumes from its newest checkpoint.

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Comparator;
import java.util.Map;
import java.util.Optional;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

public final class FlinkCopy {
    public static void main(String[] arguments) throws Exception {
        var servers = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
        var home = Path.of(System.getenv("KTRIAL_RUN_DIR"));
        var source = KafkaSource.<String>builder()
                .setBootstrapServers(servers)
                .setGroupId("billing")
                .setTopics("orders")
                .setProperty("isolation.level", "read_committed")
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        var sink = KafkaSink.<String>builder()
                .setBootstrapServers(servers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix("billing")
                // Flink asks for an hour, which is above Kafka's transaction.max.timeout.ms.
                .setProperty("transaction.timeout.ms", "900000")
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic("invoices")
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .build();
        var settings = Configuration.fromMap(Map.of(
                "execution.checkpointing.interval", "1 s",
                "execution.checkpointing.dir", home.toUri().toString(),
                "execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION",
                "rest.bind-address", "127.0.0.1",
                "jobmanager.bind-host", "127.0.0.1",
                "taskmanager.bind-host", "127.0.0.1",
                "io.tmp.dirs", System.getenv("KTRIAL_STATE_DIR")));

        // The lock stands for Flink's leader election, which lets a job run only once at a time.
        try (var leader = FileChannel.open(home.resolve("leader"), StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
            if (leader.tryLock() == null) {
                throw new IllegalStateException("The job is already running");
            }
            newestCheckpoint(home).ifPresent(path -> settings.setString("execution.state-recovery.path", path.toUri().toString()));
            var flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
            flink.fromSource(source, WatermarkStrategy.noWatermarks(), "orders").sinkTo(sink);
            flink.execute();
        }
    }

    private static Optional<Path> newestCheckpoint(Path home) throws IOException {
        try (var files = Files.walk(home)) {
            return files.filter(file -> file.endsWith("_metadata"))
                    .map(Path::getParent)
                    .max(Comparator.comparing(it -> Long.valueOf(it.getFileName().toString().replace("chk-", ""))));
        }
    }
}
