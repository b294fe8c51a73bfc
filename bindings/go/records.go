package ktrial

import (
	"encoding/json"
	"net/http"
	"time"
)

// A NewTopic describes a topic. Its zero values leave the choice to the cluster.
type NewTopic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions,omitempty"`
	Replicas   int    `json:"replicas,omitempty"`
	// Settings take Kafka's names.
	Settings map[string]any `json:"settings,omitempty"`
}

// A NewRecord is a record to write.
type NewRecord struct {
	Key, Value []byte
	Headers    []Header
	// Partition is chosen by the cluster if it is nil.
	Partition *int
	// Timestamp is the time of the write if it is zero.
	Timestamp time.Time
}

// Text returns a record whose key and value are text.
func Text(key, value string) NewRecord { return NewRecord{Key: []byte(key), Value: []byte(value)} }

// A Record is a record in a topic.
type Record struct {
	Partition  int
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
	Headers    []Header
}

// A Header is a header of a record.
type Header struct {
	Name  string
	Value []byte
}

// An OpenTransaction is a transaction that [Cluster.WriteOpen] left open.
type OpenTransaction struct {
	cluster         *Cluster
	TransactionalID string `json:"transactional_id"`
}

// CreateTopic creates a topic.
func (c *Cluster) CreateTopic(topic NewTopic) {
	c.t.Helper()
	c.call(http.MethodPost, "/topics", topic, nil)
}

// Write writes records outside any transaction. Fault rules do not strike these writes.
func (c *Cluster) Write(topic string, records ...NewRecord) {
	c.t.Helper()
	c.write(topic, records, nil)
}

// WriteCommitted writes records in a transaction, and commits it.
func (c *Cluster) WriteCommitted(topic string, records ...NewRecord) {
	c.t.Helper()
	c.write(topic, records, "committed")
}

// WriteAborted writes records in a transaction, and aborts it.
func (c *Cluster) WriteAborted(topic string, records ...NewRecord) {
	c.t.Helper()
	c.write(topic, records, "aborted")
}

// WriteOpen writes records in a transaction that holds back read-committed consumers until it ends.
func (c *Cluster) WriteOpen(topic string, records ...NewRecord) *OpenTransaction {
	c.t.Helper()
	return c.write(topic, records, "open")
}

// Commit commits the transaction. It fails if that has timed out.
func (o *OpenTransaction) Commit() {
	o.cluster.t.Helper()
	o.cluster.call(http.MethodPost, route("transactions", o.TransactionalID, "commit"), nil, nil)
}

// Abort aborts the transaction. It fails if that has timed out.
func (o *OpenTransaction) Abort() {
	o.cluster.t.Helper()
	o.cluster.call(http.MethodPost, route("transactions", o.TransactionalID, "abort"), nil, nil)
}

// CommittedRecords returns what a read-committed consumer would get, by partition and then offset.
func (c *Cluster) CommittedRecords(topic string) []Record {
	c.t.Helper()
	var answer struct {
		Records []struct {
			Partition         int
			Offset, Timestamp int64
			Key, Value        blob
			Headers           [][2]blob
		}
	}
	c.call(http.MethodGet, route("topics", topic, "records"), nil, &answer)
	var records []Record
	for _, r := range answer.Records {
		record := Record{r.Partition, r.Offset, time.UnixMilli(r.Timestamp), r.Key, r.Value, nil}
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, Header{string(header[0]), header[1]})
		}
		records = append(records, record)
	}
	return records
}

// GroupOffsets returns a group's committed offsets in a topic, by partition.
func (c *Cluster) GroupOffsets(group, topic string) map[int]int64 {
	c.t.Helper()
	var answer struct {
		Offsets []struct {
			Topic     string
			Partition int
			Offset    int64
		}
	}
	c.call(http.MethodGet, route("groups", group, "offsets"), nil, &answer)
	offsets := map[int]int64{}
	for _, at := range answer.Offsets {
		if at.Topic == topic {
			offsets[at.Partition] = at.Offset
		}
	}
	return offsets
}

func (c *Cluster) write(topic string, records []NewRecord, ending any) *OpenTransaction {
	c.t.Helper()
	open := &OpenTransaction{cluster: c}
	body := map[string]any{"records": encode(records), "transaction": ending}
	c.call(http.MethodPost, route("topics", topic, "records"), body, open)
	return open
}

func encode(records []NewRecord) []map[string]any {
	encoded := []map[string]any{}
	for _, record := range records {
		encoded = append(encoded, record.fields())
	}
	return encoded
}

func (r NewRecord) fields() map[string]any {
	headers := [][2]any{}
	for _, header := range r.Headers {
		// The control API cannot write a header without a value.
		headers = append(headers, [2]any{header.Name, append(blob{}, header.Value...)})
	}
	fields := map[string]any{
		"key": blob(r.Key), "value": blob(r.Value), "headers": headers, "partition": r.Partition,
	}
	if !r.Timestamp.IsZero() {
		fields["timestamp"] = r.Timestamp.UnixMilli()
	}
	return fields
}

// A blob is bytes in the control API's JSON: null, a string, or {"base64": "..."}.
type blob []byte

type base64Blob struct {
	Bytes []byte `json:"base64"`
}

func (b blob) MarshalJSON() ([]byte, error) {
	if b == nil {
		return []byte("null"), nil
	}
	return json.Marshal(base64Blob{b})
}

func (b *blob) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		var text string
		err := json.Unmarshal(data, &text)
		*b = blob(text)
		return err
	}
	var binary base64Blob
	err := json.Unmarshal(data, &binary)
	*b = binary.Bytes
	return err
}
