// The two-phase worker's state on disk.

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

var runDir = os.Getenv("KTRIAL_RUN_DIR")

type checkpoint struct {
	Number int
	// The next offset of each partition. It counts a transaction as soon as that is prepared.
	Offsets     map[int32]int64
	Transaction *transaction
}

type transaction struct {
	ID         string
	ProducerID int64
	Epoch      int16
	Prepared   bool
}

func latestCheckpoint() *checkpoint {
	latest := &checkpoint{Offsets: map[int32]int64{}}
	if paths := must(filepath.Glob(filepath.Join(runDir, "checkpoint-*"))); len(paths) > 0 {
		check(json.Unmarshal(must(os.ReadFile(paths[len(paths)-1])), latest))
	}
	return latest
}

// save ends the process if another instance has saved since, because a link never replaces a file.
func (c *checkpoint) save() {
	c.Number++
	draft := must(os.CreateTemp(runDir, "draft-"))
	check(json.NewEncoder(draft).Encode(c))
	check(draft.Sync())
	check(draft.Close())
	check(os.Link(draft.Name(), filepath.Join(runDir, fmt.Sprintf("checkpoint-%012d", c.Number))))
	check(os.Remove(draft.Name()))
}
