import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.stream.Collectors;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.PollableSource;
import org.apache.flume.Sink;
import org.apache.flume.SourceRunner;
import org.apache.flume.channel.ChannelProcessor;
import org.apache.flume.channel.ChannelSelectorFactory;
import org.apache.flume.channel.DefaultChannelFactory;
import org.apache.flume.conf.Configurables;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.sink.DefaultSinkFactory;
import org.apache.flume.source.DefaultSourceFactory;

/** Drives Flume's own channels, one source and one sink. harness/flume.py defines the commands. */
public class FlumeAgent {
    private final Map<String, Channel> channels = new HashMap<>();
    private PollableSource source;
    private Sink sink;

    public static void main(String[] arguments) {
        var agent = new FlumeAgent();
        var commands = new Scanner(System.in, UTF_8);
        while (commands.hasNextLine()) {
            var words = List.of(commands.nextLine().split(" "));
            try {
                System.out.println("ok " + agent.obey(words.get(0), words.subList(1, words.size())));
            } catch (Exception failure) {
                failure.printStackTrace();
                System.out.println("error " + failure.getClass().getSimpleName());
            }
        }
    }

    private String obey(String command, List<String> words) throws Exception {
        switch (command) {
            case "channel" -> addChannel(words.get(0), settings(words));
            case "source" -> addSource(words.get(0).split(","), settings(words));
            case "sink" -> addSink(channels.get(words.get(0)), settings(words));
            case "start-source" -> source.start();
            case "run-source" -> SourceRunner.forSource(source).start();
            case "step-source" -> source.process();
            case "step-sink" -> sink.process();
            default -> {
                return transact(command, channels.get(words.get(0)), words.subList(1, words.size()));
            }
        }
        return "";
    }

    private static String transact(String command, Channel channel, List<String> words) {
        var transaction = channel.getTransaction();
        switch (command) {
            case "begin" -> transaction.begin();
            case "commit" -> transaction.commit();
            case "rollback" -> transaction.rollback();
            case "close" -> transaction.close();
            case "put" -> channel.put(EventBuilder.withBody(words.get(0), UTF_8, settings(words)));
            case "take" -> {
                var event = channel.take();
                return event == null ? "" : new String(event.getBody(), UTF_8);
            }
            default -> throw new IllegalArgumentException(command);
        }
        return "";
    }

    private void addChannel(String name, Map<String, String> settings) {
        var channel = new DefaultChannelFactory().create(name, settings.get("type"));
        Configurables.configure(channel, new Context(settings));
        channel.start();
        channels.put(name, channel);
    }

    private void addSource(String[] channelNames, Map<String, String> settings) {
        var outputs = Arrays.stream(channelNames).map(channels::get).toList();
        var processor = new ChannelProcessor(ChannelSelectorFactory.create(outputs, Map.of()));
        Configurables.configure(processor, new Context(settings));
        source = (PollableSource) new DefaultSourceFactory().create("source", settings.get("type"));
        Configurables.configure(source, new Context(settings));
        source.setChannelProcessor(processor);
    }

    private void addSink(Channel channel, Map<String, String> settings) {
        sink = new DefaultSinkFactory().create("sink", settings.get("type"));
        Configurables.configure(sink, new Context(settings));
        sink.setChannel(channel);
        sink.start();
    }

    /** Reads the words after the first, each of which is NAME=VALUE. */
    private static Map<String, String> settings(List<String> words) {
        return words.stream()
                .skip(1)
                .map(word -> word.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
    }
}
