package dev.ktrial;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** The {@code ktrial} program: the one that {@code KTRIAL_BIN} names, or else the one in the jar. */
final class Binary {
    private static final String ADVICE =
            "set KTRIAL_BIN to the path of a ktrial that was built for this machine";

    private static Path unpacked;

    private Binary() {}

    /** A command that ends when this JVM does, even if that is killed. */
    static ProcessBuilder command(String subcommand, List<String> arguments) {
        List<String> command = new ArrayList<>(List.of(path(), subcommand, "--stop-on-eof"));
        command.addAll(arguments);
        return new ProcessBuilder(command);
    }

    static Process start(ProcessBuilder command) {
        try {
            return command.start();
        } catch (IOException failure) {
            throw new KtrialException(failure.getMessage() + "; " + ADVICE, failure);
        }
    }

    private static synchronized String path() {
        String given = System.getenv("KTRIAL_BIN");
        if (given != null && !given.isEmpty()) {
            return given;
        }
        if (unpacked == null) {
            unpacked = unpack(System.getProperty("os.name"), System.getProperty("os.arch"));
        }
        return unpacked.toString();
    }

    static Path unpack(String osName, String osArch) {
        String system = osName.startsWith("Mac") ? "darwin" : osName.toLowerCase(Locale.ROOT);
        String processor = switch (osArch) {
            case "amd64", "x86_64" -> "x64";
            case "aarch64" -> "arm64";
            default -> osArch;
        };
        String resource = "bin/" + system + "-" + processor + "/ktrial";
        try (InputStream packed = Binary.class.getResourceAsStream(resource)) {
            if (packed == null) {
                throw new KtrialException(
                        "this jar has no ktrial for " + osName + " on " + osArch + "; " + ADVICE);
            }
            Path folder = Files.createTempDirectory("ktrial");
            Path file = folder.resolve("ktrial");
            folder.toFile().deleteOnExit();
            file.toFile().deleteOnExit();
            Files.copy(packed, file);
            return Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"));
        } catch (IOException failure) {
            throw new KtrialException("cannot unpack ktrial: " + failure + "; " + ADVICE, failure);
        }
    }
}
