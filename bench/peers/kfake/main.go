// Hosts kfake for the benchmark: prints a cluster's address, and replaces it at each line of input.
package main

import (
	"bufio"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	input := bufio.NewScanner(os.Stdin)
	for more := true; more; {
		cluster := kfake.MustCluster(kfake.NumBrokers(1))
		fmt.Println(cluster.ListenAddrs()[0])
		more = input.Scan()
		cluster.Close()
	}
}
