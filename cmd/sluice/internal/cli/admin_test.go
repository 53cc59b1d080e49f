package cli

import (
	"encoding/binary"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/record/recordtest"
)

func TestAdminCommands(t *testing.T) {
	t.Parallel()
	node := startNode(t, t.TempDir(), "standalone --deduplication --message-ttl 1h --pulsar-keep-alive 1s")
	node.printed("HTTP")
	for name, test := range map[string]func(*testing.T, *run){
		"the Pulsar port is open and shown":  testPulsarPort,
		"tenants and namespaces come and go": testTenants,
		"topics of every kind":               testPulsarTopics,
		"policies are set, read and removed": testPolicies,
		"limits on clients are policies":     testClientPolicies,
		"other clusters are recorded":        testClusters,
		"a subscription moves":               testSubscriptions,
		"subjects are registered and read":   testSubjects,
		"a topic has a schema":               testTopicSchemas,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, node)
		})
	}
}

func testPulsarPort(t *testing.T, n *run) {
	addr := strings.TrimPrefix(n.printed("Pulsar"), "pulsar://")
	n.client(t, "", "status").prints(" " + addr + " ")
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const connectType, connectedType = 2, 3
	command := recordtest.Proto{}.Int(1, connectType).Text(connectType, string(recordtest.Proto{}.Text(1, "test").Int(4, 21)))
	frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(command)+4)), uint32(len(command)))
	_ = conn.SetDeadline(time.Now().Add(patience))
	var reply [10]byte
	if _, err = conn.Write(append(frame, command...)); err == nil {
		err = binary.Read(conn, binary.BigEndian, &reply)
	}
	if err != nil || reply[9] != connectedType {
		t.Errorf("Connect was answered % x, %v", reply, err)
	}
}

func testTenants(t *testing.T, n *run) {
	n.client(t, "", "namespaces create acme/logs").fails("no such tenant")
	n.client(t, "", "tenants create acme -r ops,dev").succeeds()
	n.client(t, "", "tenants create acme").fails("already exists")
	n.client(t, "", "tenants update acme -c standalone").succeeds()
	n.client(t, "", "tenants get acme").prints("Admin roles ops, dev", "Allowed clusters standalone")
	n.client(t, "", "tenants update acme").fails("what to change")
	var tenants []string
	if n.client(t, "", "tenants list --json").decode(&tenants); !slices.Equal(tenants, []string{"acme", "public"}) {
		t.Errorf("the tenants are %v", tenants)
	}
	n.client(t, "", "namespaces create logs").fails("is not TENANT/NAMESPACE")
	n.client(t, "", "namespaces create acme/logs -c standalone").succeeds()
	n.client(t, "", "namespaces list acme").prints("NAMESPACE\nacme/logs\n")
	n.client(t, "", "topics create acme/logs/a").succeeds()
	n.client(t, "", "namespaces unload acme/logs").succeeds()
	n.client(t, "", "namespaces unload acme/logs -d elsewhere").fails("is not one of the live brokers")
	n.client(t, "", "namespaces unload acme/logs --destinationBroker "+n.printed("HTTP")).prints("Moving namespace acme/logs")
	n.client(t, "", "tenants delete acme").fails("not empty")
	n.client(t, "", "namespaces delete acme/logs").fails("not empty")
	n.client(t, "", "namespaces delete acme/logs --force").succeeds()
	n.client(t, "", "tenants delete acme").succeeds()
	n.client(t, "", "tenants get acme").fails("no such tenant")
	n.client(t, "", "namespaces delete public/default").fails("cannot be deleted")
}

func testPulsarTopics(t *testing.T, n *run) {
	const plain, wide, fleeting = "persistent://public/kinds/a+b%", "persistent://public/kinds/wide", "non-persistent://public/kinds/wide"
	n.client(t, "", "namespaces create public/kinds").succeeds()
	n.client(t, "", "topics create "+plain).prints("unpartitioned")
	n.client(t, "", "topics create "+fleeting).succeeds()
	n.client(t, "", "topics create-partitioned-topic "+wide).fails("--partitions: ")
	n.client(t, "", "topics create "+wide+" -c retention.ms=1").fails("--config: ")
	n.client(t, "", "topics create-partitioned-topic "+wide+" -p 2").succeeds()
	n.client(t, "", "topics update "+wide+" -p 3").succeeds()
	n.client(t, "", "topics update "+plain+" -p 3").fails("not a partitioned topic")
	n.client(t, "", "namespaces topics public/kinds").prints(plain+" unpartitioned\n", "\n"+wide+" 3\n", fleeting+" unpartitioned\n")
	var list topicList
	if n.client(t, "", "topics list-partitioned-topics public/kinds --json").decode(&list); !slices.Equal(list, topicList{{wide, 3, true}}) {
		t.Errorf("the partitioned topics are %v", list)
	}
	n.client(t, "", "topics stats "+wide+" --per-partition").prints("metadata.partitions 3", wide+"-partition-2")
	n.client(t, "a\n", "produce "+wide).fails("reaches only the persistent topics of public/default")
	n.client(t, "", "consume non-persistent://public/default/a").fails("use a Pulsar client")
	for _, topic := range []string{plain, wide} {
		for _, verb := range []string{"stats", "unload", "truncate", "terminate", "delete"} {
			n.client(t, "", "topics "+verb+" "+topic).succeeds()
		}
		n.client(t, "", "topics stats "+topic).fails("no such topic")
	}

	n.client(t, "", "topics create public/default/ended").prints("unpartitioned")
	n.client(t, "a\n", "produce ended").succeeds()
	n.client(t, "", "topics terminate ended").succeeds()
	n.client(t, "b\n", "produce ended").fails("POLICY_VIOLATION")
	n.client(t, "", "consume ended --from earliest -n 1").prints("a\n")
}

func testPolicies(t *testing.T, n *run) {
	const namespace, topic = "public/ruled", "public/ruled/t"
	n.client(t, "", "namespaces create "+namespace).succeeds()
	n.client(t, "", "topics create "+topic).succeeds()
	n.client(t, "", "topics get-deduplication --applied "+topic).prints("true\n")
	n.client(t, "", "topics get-message-ttl --applied "+topic).prints("3600\n")
	checkPolicies(t, n, namespace, topic, []policyCase{
		{"namespaces topics", "retention", "-t 2h -s -1", "retentionSizeInMB -1\nretentionTimeInMinutes 120\n"},
		{"namespaces", "message-ttl", "--messageTTL 90", "90\n"},
		{"topics", "message-ttl", "--ttl 2m", "120\n"},
		{"namespaces topics", "backlog-quota", "-l 1K -p producer_exception", "destination_storage.limitSize 1024\n"},
		{"namespaces topics", "deduplication", "--disable", "false\n"},
		{"namespaces", "auto-topic-creation", "--enable -t partitioned -n 4", "defaultNumPartitions 4\n"},
		{"namespaces topics", "auto-subscription-creation", "-d", "allowAutoSubscriptionCreation false\n"},
		{"namespaces topics", "max-unacked-messages-per-consumer", "--maxNum 7", "7\n"},
		{"namespaces topics", "max-unacked-messages-per-subscription", "--maxNum 8", "8\n"},
		{"namespaces topics", "max-message-size", "-m 2K", "2048\n"},
		{"namespaces topics", "schema-validation", "--enable", "true\n"},
		{"namespaces topics", "schema-prefix", "--enable", "true\n"},
	})
	n.client(t, "", "namespaces get-retention --json "+namespace).prints("null")
	n.client(t, "", "namespaces set-retention -t 90s -s 1G "+namespace).fails("whole number of minutes")
	n.client(t, "", "namespaces set-retention -t 1h -s 1K "+namespace).fails("whole number of MiB")
	n.client(t, "", "namespaces set-backlog-quota --limitTime 1h -p producer_exception "+namespace).fails("has no effect")
	n.client(t, "", "namespaces set-backlog-quota -t message_age --limitTime 1h -p producer_request_hold "+namespace).succeeds()
	n.client(t, "", "namespaces policies "+namespace).prints("backlog_quota_map.message_age.limitTime 3600\n")
	n.client(t, "", "namespaces remove-backlog-quota -t message_age "+namespace).succeeds()
	n.client(t, "", "namespaces get-backlog-quotas "+namespace).prints("Not set")
}

type policyCase struct{ group, policy, flags, want string }

func checkPolicies(t *testing.T, n *run, namespace, topic string, cases []policyCase) {
	for _, c := range cases {
		for group := range strings.FieldsSeq(c.group) {
			verb := func(action string) string {
				return group + " " + action + "-" + c.policy + " " + map[string]string{"namespaces": namespace, "topics": topic}[group]
			}
			n.client(t, "", verb("set")).fails("--")
			n.client(t, "", verb("set")+" "+c.flags).succeeds()
			n.client(t, "", verb("get")).prints(c.want)
			n.client(t, "", verb("remove")).succeeds()
			n.client(t, "", verb("get")).prints("Not set")
		}
	}
}

func testSubscriptions(t *testing.T, n *run) {
	const name = "a/b+c%"
	do := func(verb, flags string) *run { return n.client(t, "", "subscriptions "+verb+" jobs "+name+" "+flags) }
	backlog := func(want int64) {
		t.Helper()
		var list subscriptionList
		if n.client(t, "", "subscriptions list jobs --json").decode(&list); len(list) != 1 || list[0].Name != name || list[0].Backlog != want {
			t.Errorf("got %+v, want a backlog of %d", list, want)
		}
	}
	n.client(t, "k:a\nk:b\nk:c\nk:d\n", "produce jobs --key-separator :").succeeds()
	do("create", "-m earliest -p owner=ops").succeeds()
	do("create", "").fails("exists")
	backlog(4)
	do("skip", "-n 1").succeeds()
	do("peek", "-n 9").prints(" k b\n", " k d\n")
	var messages []struct{ MessageID, Value string }
	if do("peek", "-n 2 --json").decode(&messages); len(messages) != 2 || messages[1].Value != "c" {
		t.Fatalf("peeked %+v", messages)
	}
	for _, step := range []struct {
		verb, flags string
		left        int64
	}{
		{"clear-backlog", "", 0},
		{"reset-cursor", "-m " + messages[1].MessageID, 2},
		{"reset-cursor", "-e -m " + messages[1].MessageID, 1},
		{"reset-cursor", "-t 1h", 4},
		{"expire-messages", "-t 1h", 4},
		{"expire-messages", "-p latest", 0},
		{"reset-cursor", "-t 2001-01-01T00:00:00Z", 4},
	} {
		do(step.verb, step.flags).succeeds()
		backlog(step.left)
	}
	do("reset-cursor", "").fails("give either")
	do("reset-cursor", "-t yesterday").fails("--time: ")
	do("reset-cursor", "-m 7").fails("LEDGER:ENTRY")
	do("skip", "").fails("--count: ")
	n.client(t, "", "subscriptions delete jobs").fails("name the subscription")
	n.client(t, "", "topics subscriptions jobs").prints(name + " 4 ")
	n.client(t, "", "topics unsubscribe jobs -s "+name).succeeds()
	do("peek", "").fails("does not exist")
}

func single(metadata recordtest.Proto, value string) []byte {
	metadata = metadata.Int(singleSize, int64(len(value)))
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), []byte(metadata), []byte(value))
}

func TestPeekSplitsABatch(t *testing.T) {
	header := http.Header{}
	header.Set("X-Pulsar-num-batch-message", "3")
	body := slices.Concat(
		single(recordtest.Proto{}.Text(singleKey, "k").Pair(singleProperty, "a", "b"), "one"),
		single(recordtest.Proto{}.Text(singleKey, "/w==").Int(singleKeyBase64, 1), ""),
		single(recordtest.Proto{}.Int(singleNullValue, 1), ""))
	list, err := parsePeeked(header, body)
	got, _ := json.Marshal(list)
	for _, want := range []string{
		`"key":"k","value":"one","properties":{"a":"b"}}`, `"key":{"base64":"/w=="},"value":""}`, `"batchIndex":2,"publishTime":"","key":null,"value":null}`,
	} {
		if err != nil || !strings.Contains(string(got), want) {
			t.Errorf("no %s in %s, %v", want, got, err)
		}
	}
	if _, err := parsePeeked(header, body[:len(body)-1]); err == nil {
		t.Error("a batch that was cut short was read")
	}
}

func FuzzSplitBatch(f *testing.F) {
	f.Add(single(recordtest.Proto{}.Pair(singleProperty, "a", "b"), "value"))
	f.Fuzz(func(t *testing.T, body []byte) {
		list, _ := splitBatch(peeked{}, body)
		size := 0
		for _, m := range list {
			size += 4 + len(m.Value)
		}
		if size > len(body) {
			t.Errorf("%d bytes came out of %d", size, len(body))
		}
	})
}
