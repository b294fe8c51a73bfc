package dev.ktrial;

/** ktrial could not start, refused a call, or gave up on a wait. The message says why. */
public final class KtrialException extends RuntimeException {
    private static final long serialVersionUID = 1;

    KtrialException(String message) {
        super(message);
    }

    KtrialException(String message, Throwable cause) {
        super(message, cause);
    }

    static KtrialException interrupted(InterruptedException cause) {
        Thread.currentThread().interrupt();
        return new KtrialException("interrupted while waiting for ktrial", cause);
    }
}
