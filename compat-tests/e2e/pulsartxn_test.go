package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// transacting replaces the app's client with one that has transactions on.
func (a *app) transacting(url string) *app {
	a.t.Helper()
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: url, EnableTransaction: true, OperationTimeout: patience, Logger: log.DefaultNopLogger()})
	must(a.t, err)
	a.t.Cleanup(client.Close)
	a.client = client
	return a
}

func (a *app) begin() pulsar.Transaction {
	a.t.Helper()
	txn, err := a.client.NewTransaction(10 * time.Minute)
	must(a.t, err)
	return txn
}

func (a *app) publishIn(txn pulsar.Transaction, p pulsar.Producer, values ...string) {
	a.t.Helper()
	messages := messagesOf(values...)
	for _, m := range messages {
		m.Transaction = txn
	}
	a.publish(p, messages...)
}

func (a *app) ackIn(txn pulsar.Transaction, c pulsar.Consumer, messages ...pulsar.Message) {
	a.t.Helper()
	for _, m := range messages {
		must(a.t, c.AckWithTxn(m, txn))
	}
}

// expectCommitted fails unless a topic has just these values, to a Pulsar reader
// that loops on HasNext (Pulsar's 11877) and to a read_committed Kafka consumer.
func (a *app) expectCommitted(topic string, want ...string) {
	a.t.Helper()
	expect := func(who string, got []string) {
		a.t.Helper()
		if !slices.Equal(got, want) {
			a.t.Fatalf("%s got %.20q, want %.20q", who, got, want)
		}
	}
	var got []string
	for _, m := range a.readAll(topic) {
		got = append(got, string(m.Payload()))
	}
	expect("Pulsar's reader", got)

	last := uniqueName()
	a.send(topic, false, last)
	var seeds []string
	for _, n := range a.nodes {
		if n.Running() {
			seeds = append(seeds, n.KafkaAddr)
		}
	}
	client := newClient(a.t, seeds, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for got = nil; !slices.Contains(got, last); {
		fetches := client.PollFetches(bounded(a.t))
		if err := fetches.Err(); err != nil {
			a.t.Fatalf("Kafka's consumer got %.20q, and then: %v", got, err)
		}
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	expect("Kafka's consumer", got[:len(got)-1])
}

func TestNeitherProtocolSeesWhatPulsarAborted(t *testing.T) {
	a := sharedApp(t)
	a.transacting("http://" + a.nodes[0].HTTPAddr)
	topic, large := a.newTopic(), strings.Repeat("x", 2500)
	batching := a.producer(pulsar.ProducerOptions{Topic: topic})
	chunking := a.producer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1000})
	kept, dropped, last := a.begin(), a.begin(), a.begin()
	a.publishIn(dropped, batching, "no", "no")
	a.publishIn(kept, batching, "a", "b")
	a.publishIn(dropped, chunking, "no"+large)
	a.publishIn(kept, chunking, large, "c") // Go's HasNext stays true if the last message is chunked
	must(t, kept.Commit(bounded(t)))
	equal(t, "messages behind an open transaction", len(a.readAll(topic)), 0)
	must(t, dropped.Abort(bounded(t)))
	a.publishIn(last, batching, "no")
	must(t, last.Abort(bounded(t)))
	a.expectCommitted(topic, "a", "b", large, "c")

	// Go acknowledges a batch by ack sets that grow, and a chunked message chunk by chunk.
	c := a.subscribe(sharing(topic, "s"))
	messages := a.expect(c, "a", "b", large, "c")
	first, second := a.begin(), a.begin()
	a.ackIn(first, c, messages...)
	if err := c.AckWithTxn(messages[1], second); err == nil || !strings.Contains(err.Error(), "TransactionConflict") {
		t.Fatalf("a second transaction's ack: %v", err)
	}
	must(t, first.Commit(bounded(t)))
	a.awaitStats(topic, "s", subscriptionStats{MsgBacklog: 1, UnackedMessages: 1})
}

func TestPulsarNeverSeesWhatKafkaAborted(t *testing.T) {
	a := sharedApp(t)
	topic := a.newTopic()
	c := a.subscribe(sharing(topic, "s"))
	producer := newClient(t, []string{a.nodes[0].KafkaAddr}, kgo.TransactionalID(uniqueName()), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"no", "a", "no", "b", "no"} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(bounded(t), kgo.StringRecord(value)).FirstErr())
		must(t, producer.EndTransaction(bounded(t), value != "no"))
	}
	a.ack(c, a.expect(c, "a", "b")...)
	a.awaitStats(topic, "s", subscriptionStats{})
	a.expectCommitted(topic, "a", "b")

	binary, err := harness.Binary()
	must(t, err)
	out, err := harness.Command(bounded(t), binary, "consume", topic, "--from", "earliest", "--count", "2", "--admin-url", "http://"+a.nodes[0].HTTPAddr).Output()
	must(t, err)
	equal(t, "sluice consume", string(out), "a\nb\n")
}

// ownerOf waits for a running node to serve a topic.
func (a *app) ownerOf(path string) (owner *harness.Node) {
	a.t.Helper()
	asked := a.nodes[slices.IndexFunc(a.nodes, (*harness.Node).Running)]
	eventually(a.t, func() error {
		req, err := http.NewRequestWithContext(bounded(a.t), http.MethodGet, "http://"+asked.HTTPAddr+"/lookup/v2/topic/"+path, nil)
		must(a.t, err)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		must(a.t, err)
		defer resp.Body.Close()
		var found struct{ BrokerURL string }
		must(a.t, json.NewDecoder(resp.Body).Decode(&found))
		for _, owner = range a.nodes {
			if owner.Running() && "pulsar://"+owner.PulsarAddr == found.BrokerURL {
				return nil
			}
		}
		return fmt.Errorf("%s is at %q", path, found.BrokerURL)
	})
	return owner
}

func TestPulsarTransactionsOutliveTheirCoordinatorAndParticipants(t *testing.T) {
	sluiceOnly(t)
	a := newApp(t, runThree(t).Nodes...)
	var addrs []string
	for _, n := range a.nodes {
		addrs = append(addrs, n.PulsarAddr)
	}
	a.transacting("pulsar://" + strings.Join(addrs, ","))
	a.send("in", false, "0", "1", "2", "3")
	c := a.subscribe(sharing("in", "s"))
	in := a.expect(c, "0", "1", "2", "3")
	left, right := a.producer(pulsar.ProducerOptions{Topic: "left"}), a.producer(pulsar.ProducerOptions{Topic: "right"})
	kept, dropped := a.begin(), a.begin()
	a.ackIn(kept, c, in[0], in[1])
	a.ackIn(dropped, c, in[2], in[3])

	coordinator := fmt.Sprint("persistent/pulsar/system/transaction_coordinator_assign-partition-", kept.GetTxnID().MostSigBits)
	var want []string
	var dead *harness.Node
	for i, victim := range []string{coordinator, topicPath("in"), topicPath("left")} {
		want = append(want, fmt.Sprint(i))
		for _, p := range []pulsar.Producer{left, right} {
			a.publishIn(kept, p, want[i])
			a.publishIn(dropped, p, "no")
		}
		if dead != nil {
			must(t, dead.Start(t.Context()))
		}
		dead = a.ownerOf(victim)
		a.kill(dead)
		a.ownerOf(victim) // by when the client has seen its connection end: Go fails a request that races with that
	}
	must(t, kept.Commit(bounded(t)))
	must(t, dropped.Abort(bounded(t)))

	a.expect(c, "2", "3")
	c.Close()
	c = a.subscribe(sharing("in", "s"))
	a.expect(c, "2", "3")
	a.expectNoMore(c, "in")
	a.expectCommitted("left", want...)
	a.expectCommitted("right", want...)
}
