// Run with: ktrial run --topic orders:1 -- go test
package checkout

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnOrderIsStoredOnceWhenTheReplyToItsCommitIsLost(t *testing.T) {
	var lostReply struct{ ID, Hits int }
	control(t, "POST", "/faults", "api=EndTxn,action=drop_response", &lostReply)

	brokers := strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.TransactionalID("checkout"))
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.BeginTransaction())
	order := &kgo.Record{Topic: "orders", Key: []byte("17"), Value: []byte("two teas")}
	require.NoError(t, client.ProduceSync(t.Context(), order).FirstErr())
	require.NoError(t, client.EndTransaction(t.Context(), kgo.TryCommit))

	control(t, "GET", fmt.Sprint("/faults/", lostReply.ID), "", &lostReply)
	require.Equal(t, 1, lostReply.Hits)
	var orders struct{ Records []struct{ Value string } }
	control(t, "GET", "/topics/orders/records", "", &orders)
	require.Equal(t, []struct{ Value string }{{"two teas"}}, orders.Records)
}

func control(t *testing.T, method, path, body string, answer any) {
	url := os.Getenv("KTRIAL_CONTROL_URL") + path
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(answer))
}
