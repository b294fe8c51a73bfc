package dev.ktrial;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonObject;
import com.grack.nanojson.JsonParser;
import com.grack.nanojson.JsonParserException;
import com.grack.nanojson.JsonWriter;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.net.URLEncoder;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** A {@code ktrial serve} process, and its control API. */
final class Server implements AutoCloseable {
    private static final int STOP_TIMEOUT_S = 10;

    private final TempFile log = TempFile.create();
    private final Process process;
    private final List<String> addresses;

    Server(List<String> flags) {
        process = Binary.start(Binary.command("serve", flags).redirectError(log.file()));
        addresses = process.inputReader(UTF_8).lines().limit(2).toList();
        if (addresses.size() < 2) {
            int status = process.onExit().join().exitValue();
            String reason = log().replaceFirst("^error: ", "");
            close();
            throw new KtrialException(
                    reason.isEmpty() ? "ktrial exited with status " + status : reason);
        }
    }

    String bootstrapServers() {
        return addresses.get(0);
    }

    String controlUrl() {
        return addresses.get(1);
    }

    String log() {
        return log.text();
    }

    JsonObject get(Object... path) {
        return call("GET", null, path);
    }

    JsonObject post(Map<String, ?> body, Object... path) {
        return call("POST", JsonWriter.string(body).getBytes(UTF_8), path);
    }

    void put(Map<String, ?> body, Object... path) {
        call("PUT", JsonWriter.string(body).getBytes(UTF_8), path);
    }

    void delete(Object... path) {
        call("DELETE", null, path);
    }

    private JsonObject call(String method, byte[] body, Object... path) {
        var url = new StringBuilder(controlUrl());
        for (Object part : path) {
            url.append('/').append(URLEncoder.encode(part.toString(), UTF_8).replace("+", "%20"));
        }
        try {
            // The API is on loopback, where no proxy can help.
            var http = (HttpURLConnection)
                    URI.create(url.toString()).toURL().openConnection(Proxy.NO_PROXY);
            http.setRequestMethod(method);
            if (body != null) {
                http.setDoOutput(true);
                // This also keeps the JDK from sending a failed POST again.
                http.setFixedLengthStreamingMode(body.length);
                http.getOutputStream().write(body);
            }
            boolean isDone = http.getResponseCode() == HttpURLConnection.HTTP_OK;
            try (var stream = isDone ? http.getInputStream() : http.getErrorStream()) {
                JsonObject answer = JsonParser.object().from(new String(stream.readAllBytes(), UTF_8));
                if (!isDone) {
                    throw new KtrialException(answer.getString("error"));
                }
                return answer;
            }
        } catch (IOException | JsonParserException failure) {
            throw new KtrialException("the cluster has stopped: " + failure.getMessage(), failure);
        }
    }

    @Override
    public void close() {
        process.destroy();
        try (log) {
            if (!process.waitFor(STOP_TIMEOUT_S, TimeUnit.SECONDS)) {
                process.destroyForcibly();
            }
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
        }
    }
}
