/**
 * A Kafka emulator that puts exactly-once programs on trial.
 *
 * <p>Put {@link dev.ktrial.Ktrial @Ktrial} on a test class, and give its tests a {@link
 * dev.ktrial.Cluster} parameter.
 */
package dev.ktrial;
