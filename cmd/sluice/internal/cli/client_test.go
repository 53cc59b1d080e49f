package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestClientCommands(t *testing.T) {
	t.Parallel()
	node := startNode(t, t.TempDir(), "standalone --max-message-bytes 2MiB")
	node.printed("HTTP")
	for name, test := range map[string]func(*testing.T, *run){
		"lines come back byte for byte":     testRoundTrip,
		"produce stops at a bad line":       testBadLine,
		"keys and partitions":               testKeys,
		"consume starts where it is told":   testFrom,
		"topics change and go":              testTopics,
		"a group resumes, moves and goes":   testGroups,
		"a group with members is protected": testActiveGroup,
		"a group of the consumer protocol":  testConsumerProtocolGroup,
		"bench finds the cluster":           testBench,
		"rules that nothing enforces":       testUnenforcedRules,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, node)
		})
	}
}

func testRoundTrip(t *testing.T, n *run) {
	input := "\n\r\n \tpadded \n\xff\x00\n" + strings.Repeat("x", 2<<20-batchOverhead) + "\n"
	var numbers strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&numbers, i)
	}
	input += numbers.String() + "no newline"
	for _, codec := range []string{"none", "zstd"} {
		n.client(t, input, "produce lines-"+codec+" --compression "+codec).succeeds()
		got := n.client(t, "", fmt.Sprintf("consume lines-%s --from earliest --count %d", codec, strings.Count(input, "\n")+1)).succeeds()
		if got != input+"\n" {
			t.Errorf("%s: %d bytes went in and %d others came out", codec, len(input), len(got))
		}
	}
	n.client(t, "", "consume lines-none --from 0 -n 4 --json").prints(`"key":null,"value":""}`, `"value":{"base64":"/wA="}`)
}

func testBadLine(t *testing.T, n *run) {
	n.client(t, "", "topics create small -c max.message.bytes=1024").succeeds()
	n.client(t, "a\n"+strings.Repeat("x", 1024)+"\nb\n", "produce small").fails("line 2: it is longer than the 940 bytes")
	n.client(t, "k:v\nv\n", "produce small --key-separator :").fails("line 2: there is no key separator")
	n.client(t, "", "topics describe small").prints("\n0 1 0 2\n")
	n.client(t, "a\n", "produce no*stars").fails("cannot name a topic")
}

func testKeys(t *testing.T, n *run) {
	n.client(t, "", "topics create-partitioned-topic persistent://public/default/keyed -p 3").prints("3 partition")
	n.client(t, "k:a:b\n", "produce keyed --key-separator : -p 2 --json").prints("Produced 1")
	n.client(t, "", "consume keyed --from earliest -n 1 -p 2 --key-separator =").prints("k=a:b\n")
	n.client(t, "a\n", "produce keyed -p 3").fails("has partitions 0 to 2")
}

func testFrom(t *testing.T, n *run) {
	n.client(t, "a\nb\nc\n", "produce from").succeeds()
	n.client(t, "", "consume from --from 2 -n 1").prints("c\n")
	n.client(t, "", "consume from --from 2001-01-01T00:00:00Z -n 1").prints("a\n")
	n.client(t, "", "consume from --from 4").fails("beyond the end")
	n.client(t, "", "consume frmo").fails(`topic "frmo" does not exist; did you mean "from"?`)
	tail := n.client(t, "", "consume from")
	eventually(t, "a new record", func() bool {
		n.client(t, "new\n", "produce from").succeeds()
		return tail.stdout.String() != ""
	})
	if got := tail.stop(); !strings.HasPrefix(got, "new\n") {
		t.Errorf("latest began with %q", got)
	}
}

func testTopics(t *testing.T, n *run) {
	n.client(t, "", "topics create orders").prints("1 partition")
	n.client(t, "", "topics create orders").fails("TOPIC_ALREADY_EXISTS")
	n.client(t, "", "topics create a/b/c").fails("no such namespace")
	n.client(t, "a\nb\n", "produce orders").succeeds()
	n.client(t, "", "topics update-partitioned-topic orders -p 2").succeeds()
	n.client(t, "", "topics update orders -p 1").fails("can only be added")
	n.client(t, "", "topics update orders -c retention.ms=soon").fails("retention.ms")
	n.client(t, "", "topics update orders").fails("what to change")
	n.client(t, "", "topics set-retention orders -t -1 -s 1G").succeeds()
	n.client(t, "", "topics describe orders").prints("retention.ms -1 topic", "retention.bytes 1073741824 topic", "\n0 1 0 2\n1 1 0 0\n")
	n.client(t, "", "topics update orders --delete-config retention.ms").succeeds()
	n.client(t, "", "topics truncate orders").succeeds()
	var r topicReport
	n.client(t, "", "topics describe orders --json --all").decode(&r)
	if r.Partitions[0].Start != 2 || !r.Configs[retentionMs].Inherited || r.Configs["cleanup.policy"].Value != "delete" {
		t.Errorf("got %+v", r)
	}
	n.client(t, "", "topics list public/default").prints("orders 2\n")
	n.client(t, "", "topics delete orders").succeeds()
	n.client(t, "", "topics describe orders").fails("create it with sluice topics create orders")
}

func testGroups(t *testing.T, n *run) {
	n.client(t, "a\nb\nc\nd\n", "produce work").succeeds()
	for _, want := range []string{"a\n", "b\n"} {
		n.client(t, "", "consume work --group workers --from earliest -n 1").prints(want)
	}
	n.client(t, "", "groups list").prints("workers Empty 1")
	n.client(t, "", "groups reset workers -t work --to latest --dry-run").prints("work 0 2 4")
	n.client(t, "", "groups describe workers").prints("Lag 2", "work 0 2 4 2 -")
	n.client(t, "", "groups reset workers -t work --to 3").prints("work 0 2 3")
	n.client(t, "", "consume work --group workers -n 1").prints("d\n")
	n.client(t, "", "groups describe wrokers").fails(`did you mean "workers"?`)
	n.client(t, "", "groups delete workers").succeeds()
	n.client(t, "", "groups delete workers").fails("does not exist")
}

func testActiveGroup(t *testing.T, n *run) {
	n.client(t, "a\n", "produce busy").succeeds()
	member := n.client(t, "", "consume busy --group busy --from earliest")
	eventually(t, "the member to read", func() bool { return member.stdout.String() != "" })
	n.client(t, "", "groups describe busy --json").prints(`"state": "Stable"`, `"clientId": "sluice"`)
	n.client(t, "", "groups reset busy -t busy --to earliest").fails("stop its consumers")
	n.client(t, "", "groups delete busy").fails("stop its consumers")
	member.stop()
	n.client(t, "", "groups describe busy").prints("State Empty", "Lag 0")
}

func testBench(t *testing.T, n *run) {
	n.client(t, "", "bench --partitions 1 --warmup 0s --max-bytes 100000").prints("MB/s")
}

func TestProduceFailsWhenTheClusterGoes(t *testing.T) {
	t.Parallel()
	node := startNode(t, t.TempDir(), "standalone")
	node.client(t, "", "topics create t").succeeds()
	stdin, lines := io.Pipe()
	defer lines.Close()
	producer := launch(t, stdin, "produce t --timeout 2s --admin-url "+node.printed("HTTP"))
	fmt.Fprintln(lines, "stored")
	node.client(t, "", "consume t --from earliest -n 1").prints("stored\n")
	node.stop()
	fmt.Fprintln(lines, "lost")
	lines.Close()
	producer.fails("was not acknowledged")
}

func TestClientNamesWhatItFoundInsteadOfACluster(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	launch(t, nil, "topics list --admin-url "+other.URL).fails("is not a Sluice node")
	other.Close()
	launch(t, nil, "topics list --admin-url "+other.URL).fails("start one with sluice standalone")
	launch(t, nil, "status --admin-url ftp://a").fails("--admin-url: ")
	launch(t, nil, "version --json").prints(`"go": "go`)
}

func FuzzReadLine(f *testing.F) {
	f.Add("a\r\n\n" + strings.Repeat("x", 40))
	f.Fuzz(func(t *testing.T, input string) {
		r := bufio.NewReaderSize(strings.NewReader(input), 16)
		for want := range strings.Lines(input) {
			if got, err := readLine(r, len(input)); err != nil || got == nil || string(got) != strings.TrimSuffix(want, "\n") {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		if got, err := readLine(r, len(input)); !errors.Is(err, io.EOF) {
			t.Fatalf("got %q, %v at the end", got, err)
		}
	})
}
