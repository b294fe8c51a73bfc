import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.Scanner;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.kafka.KafkaChannel;
import org.apache.flume.conf.Configurables;
import org.apache.flume.event.EventBuilder;

/** Drives Flume's own Kafka channel. test_pipeline.py defines the commands. */
public class FlumeChannel {
    public static void main(String[] arguments) {
        var channel = new KafkaChannel();
        channel.setName("interop");
        Configurables.configure(channel, new Context(Map.of(
                "kafka.bootstrap.servers", arguments[0],
                "kafka.topic", arguments[1],
                "kafka.consumer.group.id", "flume-" + arguments[1])));
        channel.start();
        var commands = new Scanner(System.in, UTF_8);
        while (commands.hasNextLine()) {
            var words = commands.nextLine().split(" ");
            var transaction = channel.getTransaction();
            transaction.begin();
            var answer = "ok";
            if (words[0].equals("put")) {
                channel.put(EventBuilder.withBody(words[2], UTF_8, Map.of("host", words[3])));
            } else {
                Event event = null;
                while (event == null) {
                    event = channel.take();
                }
                answer += " " + new String(event.getBody(), UTF_8) + " " + event.getHeaders().get("host");
            }
            transaction.commit();
            transaction.close();
            System.out.println(answer);
        }
    }
}
