// Drives franz-go or sarama, as its first argument says. harness/driver.py defines the commands.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
)

const batchSize = 5

type driver interface {
	init(transactionalID, codec string) error
	begin() error
	send(topic string, partition int32, key, value string) (offset int64, err error)
	commit() error
	abort() error
	assign(topic string, readCommitted bool) error
	poll() (records []string, err error)
	work(transactionalID, group, topic, groupProtocol string) error
	relay(topic string) (keys []string, err error)
}

func main() {
	library, bootstrap := os.Args[1], os.Args[2]
	d := map[string]driver{
		"franz-go": newFranzDriver(bootstrap),
		"sarama":   &saramaDriver{bootstrap: []string{bootstrap}},
	}[library]

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if answer, err := execute(d, strings.Fields(lines.Text())); err != nil {
			log.Println(err)
			fmt.Println("error", nameOf(err))
		} else {
			fmt.Println("ok", strings.Join(answer, " "))
		}
	}
}

func execute(d driver, words []string) ([]string, error) {
	if franz, ok := d.(*franzDriver); ok {
		switch words[0] {
		case "tls":
			return nil, franz.useTLS(words[1])
		case "login":
			franz.logIn(words[1], words[2])
			return nil, nil
		}
	}
	switch words[0] {
	case "init":
		return nil, d.init(words[1], words[2])
	case "begin":
		return nil, d.begin()
	case "send":
		partition, err := strconv.Atoi(words[2])
		if err != nil {
			return nil, err
		}
		offset, err := d.send(words[1], int32(partition), words[3], words[4])
		return []string{fmt.Sprint(offset)}, err
	case "commit":
		return nil, d.commit()
	case "abort":
		return nil, d.abort()
	case "assign":
		return nil, d.assign(words[1], words[2] == "read_committed")
	case "poll":
		return d.poll()
	case "work":
		return nil, d.work(words[1], words[2], words[3], words[4])
	case "relay":
		return d.relay(words[1])
	}
	return nil, fmt.Errorf("unknown command %s", words[0])
}

// nameOf gives the protocol's name for an error code, whichever library carries it.
func nameOf(err error) string {
	if code, ok := errors.AsType[sarama.KError](err); ok {
		err = kerr.ErrorForCode(int16(code))
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Message
	}
	return err.Error()
}

func recordWord(offset int64, key, value []byte) string {
	return fmt.Sprintf("%d:%s:%s", offset, key, value)
}
