package differential

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

var (
	seed      = flag.Uint64("seed", 1, "draws the versions and the random sequences")
	only      = flag.String("only", "", "play only the scenarios that match this")
	reference = flag.String("reference", "", "a file that keeps Kafka's replies, for as long as the scenarios, the seed and Sluice's versions stay the same")
)

// A scenario must send the same requests whatever the replies, and name its topics
// and groups with player.name.
type scenario struct {
	name   string
	rounds int // at least as many as the versions of any API that only it sends
	play   func(*player)
}

var scenarios = []scenario{
	{"cluster", 7, playCluster},
	{"topics", 14, playTopics},
	{"configs", 4, playConfigs},
	{"group-configs", 4, playGroupConfigs},
	{"broker-configs", 1, playBrokerConfigs},
	{"produce", 14, playProduce},
	{"fetch", 15, playFetch},
	{"sessions", 12, playSessions},
	{"append-time", 11, playAppendTime},
	{"random-log", 15, playRandomLog},
	{"classic", 10, playClassicGroup},
	{"unnamed", 1, playUnnamedGroup},
	{"offsets", 10, playOffsets},
	{"random-offsets", 10, playRandomOffsets},
	{"consumer", 4, playConsumerGroup},
	{"share", 4, playShareGroup},
	{"txn-v1", 6, playTransactionsV1},
	{"txn-v2", 4, playTransactionsV2},
	{"random-txn", 8, playRandomTransactions},
	{"unsecured", 3, playUnsecured},
	{"scram", 1, playSCRAMUsers},
	{"quotas", 2, playClientQuotas},
}

// serial has the scenarios whose rounds would disturb one another. In txn-v1, Kafka checks the
// transactions of several clients at once, and gives all the error codes of the first one's version.
var serial = []string{"txn-v1", "quotas", "acls", "decisions"}

// transcripts has the steps of each round of each scenario.
type transcripts map[string][]step

func TestRepliesAreKafkas(t *testing.T) {
	sluice := conn{addr: harness.RunStandalone(t, "--initial-rebalance-delay", "0s").KafkaAddrs()[0]}
	versions := advertised(t, sluice.addr)
	want := kafkaTranscripts(t, *reference, func() transcripts {
		kafka := harness.Run(t, kafkaLayout(t))
		defer kafka.Kill()
		return playAll(t, conn{addr: kafka.KafkaAddrs()[0]}, versions, scenarios)
	})
	sent := expectSame(t, want, playAll(t, sluice, versions, scenarios), "differences.yaml")
	if *only != "" {
		return
	}
	for key, r := range versions {
		for v := r.min; v <= r.max; v++ {
			if !sent[[2]int16{key, v}] {
				t.Errorf("%s v%d is advertised, and no scenario sent it", kmsg.NameForKey(key), v)
			}
		}
	}
	support.Application(t, "Apache Kafka, as the reference of the differential test", "4.4.0",
		"Gave the same replies to valid and invalid requests at every advertised version of every API, but for the known differences")
}

// expectSame holds Sluice to Kafka's replies and a file of differences. It returns the keys and versions that it compared.
func expectSame(t *testing.T, want, got transcripts, file string) map[[2]int16]bool {
	known := readDifferences(t, file)
	var found []difference
	sent, steps := map[[2]int16]bool{}, 0
	for _, round := range slices.Sorted(maps.Keys(got)) {
		differences, err := compare(want[round], got[round])
		if err != nil {
			t.Errorf("%s: %v", round, err)
		}
		found, steps = append(found, differences...), steps+len(got[round])
		for _, s := range got[round] {
			sent[[2]int16{s.Key, s.Version}] = true
		}
	}
	t.Logf("compared %d replies, at %d versions, with seed %d", steps, len(sent), *seed)
	for _, line := range known.unlisted(found) {
		t.Error(line)
	}
	if *only != "" {
		return sent
	}
	for _, pattern := range known.unseen(found) {
		t.Errorf("%s lists what no longer shows: %s", file, pattern)
	}
	for _, d := range known {
		support.Difference(t, d.Where, d.What, d.Why)
	}
	return sent
}

func kafkaLayout(t *testing.T, properties ...string) harness.Layout {
	return harness.WithEnv([]string{"JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1"}, func(dir string) (*harness.Cluster, error) {
		return harness.NewKafka(t.Context(), dir, 1, append(properties, "group.initial.rebalance.delay.ms=0",
			"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "share.coordinator.state.topic.num.partitions=1",
			"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1")...)
	})
}

// kafkaTranscripts reads them from file if -reference has kept them there, and otherwise plays.
func kafkaTranscripts(t *testing.T, file string, play func() transcripts) (played transcripts) {
	if saved, err := os.ReadFile(file); err == nil {
		if err := json.Unmarshal(saved, &played); err != nil {
			t.Fatal(err)
		}
		return played
	} else if !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	played = play()
	if *reference != "" {
		saved, _ := json.Marshal(played) // it is plain data
		if err := os.WriteFile(file, saved, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return played
}

func playAll(t *testing.T, server conn, versions versionTable, scenarios []scenario) transcripts {
	began := time.Now()
	if _, err := play(server, versions, scenario{name: "warm", play: awaitCoordinators}, 0); err != nil {
		t.Fatal(err)
	}
	var (
		rounds errgroup.Group
		mu     sync.Mutex
		played = transcripts{}
	)
	rounds.SetLimit(8)
	playRound := func(s scenario, round int) error {
		steps, err := play(server, versions, s, round)
		if err != nil {
			t.Errorf("%s, round %d, against %s: %v", s.name, round, server.addr, err)
		}
		mu.Lock()
		defer mu.Unlock()
		played[fmt.Sprintf("%s round %02d", s.name, round)] = steps
		return nil
	}
	for _, s := range scenarios {
		for round := 0; round < s.rounds && regexp.MustCompile(*only).MatchString(s.name); round++ {
			rounds.Go(func() error { return playRound(s, round) })
			if slices.Contains(serial, s.name) {
				_ = rounds.Wait() // none fails
			}
		}
	}
	_ = rounds.Wait()
	t.Logf("played against %s in %v", server.addr, time.Since(began).Round(time.Second))
	return played
}

type (
	versionRange struct{ min, max int16 }
	versionTable map[int16]versionRange
)

func advertised(t *testing.T, addr string) versionTable {
	c := &conn{addr: addr}
	defer c.close()
	resp, err := c.call(&kmsg.ApiVersionsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	versions := versionTable{}
	for _, k := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		versions[k.ApiKey] = versionRange{k.MinVersion, k.MaxVersion}
	}
	return versions
}
