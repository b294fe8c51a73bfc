import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client. harness/driver.py defines the commands. */
public final class Driver {
    private final Map<String, Object> connection = new HashMap<>();
    private KafkaProducer<String, String> producer;
    private KafkaConsumer<String, String> consumer;

    private Driver(String bootstrap) {
        connection.put("bootstrap.servers", bootstrap);
    }

    public static void main(String[] args) {
        var driver = new Driver(args[0]);
        var lines = new Scanner(System.in);
        while (lines.hasNextLine()) {
            try {
                var answer = driver.execute(lines.nextLine().split(" "));
                System.out.println("ok " + String.join(" ", answer));
            } catch (Exception thrown) {
                thrown.printStackTrace();
                var error = thrown instanceof ExecutionException ? thrown.getCause() : thrown;
                System.out.println("error " + error.getClass().getSimpleName());
            }
        }
    }

    private List<String> execute(String[] words) throws Exception {
        switch (words[0]) {
            case "tls" -> useTls(words[1]);
            case "login" -> logIn(words[1], words[2]);
            case "init" -> init(words[1], words[2]);
            case "begin" -> producer.beginTransaction();
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "assign" -> assign(words[1], words[2]);
            case "work" -> work(words[1], words[2], words[3], words[4]);
            case "send" -> {
                return send(words[1], Integer.parseInt(words[2]), words[3], words[4]);
            }
            case "poll" -> {
                return poll();
            }
            case "relay" -> {
                return relay(words[1]);
            }
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        }
        return List.of();
    }

    private void useTls(String folder) {
        connection.put("security.protocol", "SSL");
        connection.put("ssl.truststore.location", folder + "/truststore.p12");
        connection.put("ssl.truststore.password", "anything");
        connection.put("ssl.keystore.type", "PEM");
        connection.put("ssl.keystore.location", folder + "/client-keystore.pem");
    }

    private void logIn(String user, String password) {
        var module = "org.apache.kafka.common.security.scram.ScramLoginModule";
        connection.put("security.protocol", "SASL_SSL");
        connection.put("sasl.mechanism", "SCRAM-SHA-512");
        connection.put(
                "sasl.jaas.config",
                "%s required username=\"%s\" password=\"%s\";".formatted(module, user, password));
    }

    private void init(String transactionalId, String codec) {
        var settings = new HashMap<>(connection);
        settings.put("transactional.id", transactionalId);
        settings.put("compression.type", codec);
        producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
    }

    private List<String> send(String topic, int partition, String key, String value) throws Exception {
        var sent = producer.send(new ProducerRecord<>(topic, partition, key, value)).get();
        return List.of(Long.toString(sent.offset()));
    }

    private void assign(String topic, String isolation) {
        openConsumer(Map.of("isolation.level", isolation));
        consumer.assign(List.of(new TopicPartition(topic, 0)));
    }

    private List<String> poll() {
        var words = new ArrayList<String>();
        for (var record : nextBatch()) {
            words.add(record.offset() + ":" + record.key() + ":" + record.value());
        }
        return words;
    }

    private void work(String transactionalId, String group, String topic, String groupProtocol) {
        init(transactionalId, "none");
        var settings = new HashMap<>(Map.of(
                "group.id", group,
                "group.protocol", groupProtocol,
                "isolation.level", "read_committed"));
        if (groupProtocol.equals("classic")) {
            settings.put("group.instance.id", transactionalId);
        }
        openConsumer(settings);
        consumer.subscribe(List.of(topic));
    }

    private List<String> relay(String topic) {
        var batch = nextBatch();
        var keys = new ArrayList<String>();
        producer.beginTransaction();
        for (var record : batch) {
            producer.send(new ProducerRecord<>(topic, record.key(), record.value().toUpperCase(Locale.ROOT)));
            keys.add(record.key());
        }
        producer.sendOffsetsToTransaction(batch.nextOffsets(), consumer.groupMetadata());
        producer.flush();
        return keys;
    }

    private void openConsumer(Map<String, String> particular) {
        var settings = new HashMap<String, Object>(particular);
        settings.putAll(connection);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", false);
        settings.put("max.poll.records", 5);
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private ConsumerRecords<String, String> nextBatch() {
        while (true) {
            var batch = consumer.poll(Duration.ofSeconds(1));
            if (!batch.isEmpty()) {
                return batch;
            }
        }
    }
}
