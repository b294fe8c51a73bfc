package dev.ktrial;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;

/** A file for a process to write to. Unlike a pipe, it needs no thread to keep it from filling. */
record TempFile(File file) implements AutoCloseable {
    static TempFile create() {
        try {
            File file = Files.createTempFile("ktrial", null).toFile();
            file.deleteOnExit();
            return new TempFile(file);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    String text() {
        try {
            return new String(Files.readAllBytes(file.toPath()), UTF_8).strip();
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    public void close() {
        file.delete();
    }
}
