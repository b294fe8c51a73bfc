import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/**
 * Numbers the values of one topic into another, exactly once, on a local mini-cluster.
 *
 * <p>Arguments: BOOTSTRAP NAME SOURCE SINK TRANSACTION_NAMING TEMP_DIR. The first time it writes the
 * value "poison" it prints "stalled", waits for input, and fails. Then it prints "restored".
 */
public final class FlinkJob {
    public static void main(String[] args) throws Exception {
        var source = KafkaSource.<String>builder()
                .setBootstrapServers(args[0])
                .setGroupId(args[1])
                .setTopics(args[2])
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperty("isolation.level", "read_committed")
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        var sink = KafkaSink.<String>builder()
                .setBootstrapServers(args[0])
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(args[1])
                .setTransactionNamingStrategy(TransactionNamingStrategy.valueOf(args[4]))
                // Flink asks for an hour, which is above Kafka's transaction.max.timeout.ms.
                .setProperty("transaction.timeout.ms", "600000")
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic(args[3])
                        .setKeySerializationSchema(new SimpleStringSchema())
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .build();

        var settings = Configuration.fromMap(Map.of(
                "execution.checkpointing.interval", "500 ms",
                "restart-strategy.type", "fixed-delay",
                "restart-strategy.fixed-delay.attempts", "1",
                "restart-strategy.fixed-delay.delay", "0 s",
                "rest.bind-address", "127.0.0.1",
                "jobmanager.bind-host", "127.0.0.1",
                "taskmanager.bind-host", "127.0.0.1",
                "io.tmp.dirs", args[5]));
        var flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        flink.fromSource(source, WatermarkStrategy.noWatermarks(), "source")
                .flatMap(new NumberAndFailOnce())
                .sinkTo(sink);
        flink.execute();
    }

    private static final class NumberAndFailOnce extends RichFlatMapFunction<String, String>
            implements CheckpointedFunction {
        private transient ListState<Long> checkpointed;
        private long seen;

        @Override
        public void flatMap(String value, Collector<String> output) throws IOException {
            output.collect(seen++ + "-" + value);
            if (value.equals("poison") && getRuntimeContext().getTaskInfo().getAttemptNumber() == 0) {
                System.out.println("stalled");
                System.in.read();
                throw new IOException("failing on purpose");
            }
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) throws Exception {
            checkpointed.update(List.of(seen));
        }

        @Override
        public void initializeState(FunctionInitializationContext context) throws Exception {
            checkpointed = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("seen", Long.class));
            if (context.isRestored()) {
                seen = checkpointed.get().iterator().next();
                System.out.println("restored");
            }
        }
    }
}
