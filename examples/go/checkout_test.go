package checkout

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"ktrial.dev/ktrial"
)

func TestAnOrderIsStoredOnceWhenTheReplyToItsCommitIsLost(t *testing.T) {
	cluster := ktrial.Start(t, ktrial.Topic("orders", 3))
	cluster.AddFault(ktrial.Rule{API: "EndTxn", Action: ktrial.DropResponse})

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...), kgo.TransactionalID("checkout"))
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.BeginTransaction())
	order := &kgo.Record{Topic: "orders", Key: []byte("17"), Value: []byte("two teas")}
	require.NoError(t, client.ProduceSync(t.Context(), order).FirstErr())
	require.NoError(t, client.EndTransaction(t.Context(), kgo.TryCommit))

	require.Len(t, cluster.CommittedRecords("orders"), 1)
}
