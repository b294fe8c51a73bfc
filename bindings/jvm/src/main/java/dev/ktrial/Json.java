package dev.ktrial;

import com.grack.nanojson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** The forms that the control API's bodies share. */
final class Json {
    private Json() {}

    static Map<String, Object> with(Map<String, Object> fields, String name, Object value) {
        Map<String, Object> copy = new LinkedHashMap<>(fields);
        copy.put(name, value);
        return copy;
    }

    static <T> List<T> list(JsonObject parent, String name, Function<JsonObject, T> read) {
        return parent.getArray(name).stream().map(JsonObject.class::cast).map(read).toList();
    }

    static Object encode(byte[] bytes) {
        return bytes == null ? null : Map.of("base64", Base64.getEncoder().encodeToString(bytes));
    }

    static byte[] decode(Object part) {
        if (part instanceof JsonObject binary) {
            return Base64.getDecoder().decode(binary.getString("base64"));
        }
        return part == null ? null : part.toString().getBytes(StandardCharsets.UTF_8);
    }
}
