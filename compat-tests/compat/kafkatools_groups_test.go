package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tableRow returns the pattern of a table's line that begins with cells, which are patterns.
func tableRow(cells ...any) string {
	return "^" + strings.Join(strings.Fields(fmt.Sprintln(cells...)), `\s+`) + `(\s|$)`
}

func checkConsumerGroupsTool(k *kafkaTools) {
	for _, protocol := range []string{"classic", "consumer"} {
		k.Run(protocol, func(t *testing.T) { checkConsumerGroup(&kafkaTools{t, k.toolsJVM}, protocol) })
	}
}

func checkConsumerGroup(k *kafkaTools, protocol string) {
	topic, group := "for-"+protocol, "by-"+protocol
	all := k.fill(topic, 2, 10)
	consume := fmt.Sprintf("--topic %s --group %s --command-property group.protocol=%s --from-beginning --max-messages ", topic, group, protocol)
	describe, reset := "--describe --group "+group, fmt.Sprintf("--reset-offsets --group %s --topic %s ", group, topic)
	expectLines(k.T, k.run(consoleConsumer, consume+"20"), all)
	k.run(groupsTool, describe, tableRow(group, topic, 0, 10, 10, 0, "-"), tableRow(group, topic, 1, 10, 10, 0, "-"))

	opts := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ClientID("member"), kgo.Balancers(kgo.RangeBalancer())}
	if protocol == "consumer" {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	member := goClient(k.T, k.brokers, opts...)
	k.await(groupsTool, describe+" --members --verbose", tableRow(group, `\S+`, `/127.0.0.1`, "member", 2)+`.*`+topic+`:0,1`)
	k.await(groupsTool, describe+" --state", tableRow(group, `127.0.0.1:\d+`, `\([123]\)`, "range", "Stable", 1))
	k.run(groupsTool, describe, tableRow(group, topic, 1, 10, 10, 0, `\S+`, `/127.0.0.1`, "member"))
	k.run(groupsTool, "--list --state stable --type "+protocol, "(?i)"+tableRow(group, protocol, "Stable"))
	k.run(allGroupsTool, "--list", "(?i)"+tableRow(group, protocol, "consumer"))
	k.refused(groupsTool, reset+"--to-earliest --execute", `can only be reset if the group .* is inactive`)
	k.refused(groupsTool, "--delete --group "+group, `GroupNotEmptyException`)
	k.refused(groupsTool, "--delete-offsets --group "+group+" --topic "+topic, `subscribed to`)
	member.Close()
	k.await(groupsTool, describe+" --state", `\sEmpty\s+0\s*$`)

	for _, to := range []struct {
		args   string
		offset int
	}{
		{"--to-earliest", 0},
		{"--to-latest", 10},
		{"--to-datetime " + filledAt.Add(3*time.Second).UTC().Format("2006-01-02T15:04:05.000Z"), 3},
		{"--to-offset 5", 5},
		{"--shift-by 4", 9},
	} {
		k.run(groupsTool, reset+to.args+" --execute", tableRow(group, topic, 0, to.offset), tableRow(group, topic, 1, to.offset))
		k.run(groupsTool, describe, tableRow(group, topic, 0, to.offset, 10, 10-to.offset))
	}
	expectLines(k.T, k.run(consoleConsumer, consume+"2"), "0/9\n1/9\n")

	k.run(groupsTool, "--delete-offsets --group "+group+" --topic "+topic+":0", tableRow(topic, 0, "Successful"))
	k.run(groupsTool, describe, `LAG.*\n`+tableRow(group, topic, 1, 10)+`.*\s*\z`)
	k.run(groupsTool, "--delete --group "+group, `was successful`)
	if listed := k.run(groupsTool, "--list"); strings.Contains(listed, group) {
		k.Fatalf("the deleted group is listed:\n%s", listed)
	}
}

func (k *kafkaTools) shareFromEarliest(group string) {
	k.Helper()
	entity := "--entity-type groups --entity-name " + group
	k.run(configsTool, entity+" --alter --add-config share.auto.offset.reset=earliest")
	k.await(configsTool, entity+" --describe", `share.auto.offset.reset=earliest`)
}

func checkShareGroupsTool(k *kafkaTools) {
	const (
		topic, group = "jobs", "crew"
		consume      = "--topic jobs --group crew --max-messages "
		describe     = "--describe --group crew"
		reset        = "--reset-offsets --group crew --topic jobs "
	)
	all := k.fill(topic, 2, 10)
	k.shareFromEarliest(group)
	expectLines(k.T, k.run(consoleShareConsumer, consume+"20"), all)
	start := "10"
	if againstKafka() {
		start = `\d+` // it stores a new start offset only with a later write
	}
	k.await(shareGroupsTool, describe, tableRow(group, topic, 0, start, 0), tableRow(group, topic, 1, start, 0))

	member := goClient(k.T, k.brokers, kgo.ShareGroup(group), kgo.ConsumeTopics(topic), kgo.ClientID("member"))
	k.await(shareGroupsTool, describe+" --members", tableRow(group, `\S+`, `/127.0.0.1`, "member", 2, topic+":0,1"))
	k.run(shareGroupsTool, describe+" --state", tableRow(group, `127.0.0.1:\d+`, `\([123]\)`, "Stable", 1))
	k.run(shareGroupsTool, "--list --state", tableRow(group, "Stable"))
	k.run(allGroupsTool, "--list", tableRow(group, "Share", "share"))
	k.refused(shareGroupsTool, reset+"--to-earliest --execute", `is not empty`)
	k.refused(shareGroupsTool, "--delete --group "+group, `is not EMPTY`)
	member.Close()
	k.await(shareGroupsTool, describe+" --state", `\sEmpty\s+0\s*$`)

	k.run(shareGroupsTool, reset+"--to-earliest --execute", tableRow(group, topic, 0, 0), tableRow(group, topic, 1, 0))
	k.await(shareGroupsTool, describe, tableRow(group, topic, 0, 0), tableRow(group, topic, 1, 0))
	k.run(shareGroupsTool, reset+"--execute --to-datetime "+filledAt.Add(8*time.Second).UTC().Format("2006-01-02T15:04:05.000Z"), tableRow(group, topic, 0, 8))
	expectLines(k.T, k.run(consoleShareConsumer, consume+"4"), "0/8\n0/9\n1/8\n1/9\n")
	k.await(shareGroupsTool, describe+" --state", `\sEmpty\s+0\s*$`)

	k.run(shareGroupsTool, "--delete-offsets --group crew --topic jobs", tableRow(topic, "Successful"))
	k.run(shareGroupsTool, describe, `has no offset information`)
	k.run(shareGroupsTool, "--delete --group "+group, `was successful`)
	if listed := k.run(shareGroupsTool, "--list"); strings.Contains(listed, group) {
		k.Fatalf("the deleted group is listed:\n%s", listed)
	}
}
