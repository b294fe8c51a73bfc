package ktrial

import "fmt"

// An Option describes a cluster, for [Start] and [Explore].
type Option struct{ flags []string }

// Flags adds flags of the command line.
func Flags(flags ...string) Option { return Option{flags} }

// Brokers runs this many brokers.
func Brokers(count int) Option { return Flags(fmt.Sprintf("--brokers=%d", count)) }

// Topic creates a topic at the start.
func Topic(name string, partitions int) Option {
	return Flags(fmt.Sprintf("--topic=%s:%d", name, partitions))
}

// Set changes a broker setting, by Kafka's name for it.
func Set(name string, value any) Option { return Flags(fmt.Sprintf("--set=%s=%v", name, value)) }

func flagsOf(options []Option) []string {
	var flags []string
	for _, option := range options {
		flags = append(flags, option.flags...)
	}
	return flags
}
