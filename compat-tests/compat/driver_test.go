package compat

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A driver is one application of a Kafka client, doing as a scenario tells it.
// It checks nothing: the scenarios do, so that every client meets the same checks.
type driver interface {
	// A topic's retention, in milliseconds, stands for its configs.
	createTopic(topic string, partitions, retention int) error
	addPartitions(topic string, total int) error
	setRetention(topic string, retention int) error
	describeTopic(topic string) (partitions, retention int, err error)
	listTopics() ([]string, error)
	deleteTopic(topic string) error
	listGroups() ([]string, error)
	countMembers(group string) (int, error)
	deleteGroup(group string) error

	// open makes a producer, a consumer or both, which last until close.
	open(role) error
	close() error

	// send waits for the records to be acknowledged, and returns their offsets.
	send(topic string, records []clientRecord) ([]int64, error)
	// poll waits a moment for records. It reads committed ones only, if the client can.
	poll() ([]clientRecord, error)
	// save commits the offsets after all that was polled.
	save() error
	// settle accepts, releases or rejects each record of a share consumer's last poll.
	settle(verdicts []string) error

	begin() error
	// sendOffsets is save, as part of the transaction.
	sendOffsets() error
	end(commit bool) error
}

// A role is what a driver opens.
type role struct {
	codec, transactionalID string // without a codec there is no producer
	group, topic, protocol string // without a group there is no consumer
}

// A clientRecord has one header, named "h". No field has a space or a comma.
type clientRecord struct {
	partition          int32
	offset, timestamp  int64
	key, value, header string
}

func (r clientRecord) String() string {
	return fmt.Sprintf("%d,%d,%d,%s,%s,%s", r.partition, r.offset, r.timestamp, r.key, r.value, r.header)
}

// A pipedDriver is a program in testdata/clients. It reads each order as a line of words,
// and answers with a line that is "ok" and more words, or "error" and a message.
type pipedDriver struct {
	orders  io.Writer
	answers *bufio.Reader
}

func startDriver(t *testing.T, cmd *exec.Cmd) *pipedDriver {
	t.Helper()
	orders, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	log, logErr := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err := errors.Join(inErr, outErr, logErr); err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test's context has killed it
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the client's log:\n%s", text[max(0, len(text)-8<<10):])
		}
	})
	return &pipedDriver{orders, bufio.NewReader(answers)}
}

func (d *pipedDriver) ask(words ...any) ([]string, error) {
	if _, err := fmt.Fprintln(d.orders, words...); err != nil {
		return nil, fmt.Errorf("%s: %w", words[0], err)
	}
	line, err := d.answers.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("%s: the client ended, or was killed for taking too long: %w", words[0], err)
	}
	if rest, ok := strings.CutPrefix(line, "ok"); ok {
		return strings.Fields(rest), nil
	}
	return nil, fmt.Errorf("%s: %s", words[0], strings.TrimSpace(line))
}

func (d *pipedDriver) tell(words ...any) error {
	_, err := d.ask(words...)
	return err
}

func (d *pipedDriver) createTopic(topic string, partitions, retention int) error {
	return d.tell("create_topic", topic, partitions, retention)
}

func (d *pipedDriver) addPartitions(topic string, total int) error {
	return d.tell("add_partitions", topic, total)
}

func (d *pipedDriver) setRetention(topic string, retention int) error {
	return d.tell("set_retention", topic, retention)
}

func (d *pipedDriver) describeTopic(topic string) (partitions, retention int, err error) {
	words, err := d.ask("describe_topic", topic)
	if err == nil {
		_, err = fmt.Sscan(strings.Join(words, " "), &partitions, &retention)
	}
	return partitions, retention, err
}

func (d *pipedDriver) countMembers(group string) (int, error) {
	words, err := d.ask("count_members", group)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.Join(words, " "))
}

func (d *pipedDriver) open(r role) error {
	words := []any{"open"}
	for _, word := range []string{r.codec, r.transactionalID, r.group, r.topic, r.protocol} {
		if word == "" {
			word = "-"
		}
		words = append(words, word)
	}
	return d.tell(words...)
}

func (d *pipedDriver) send(topic string, records []clientRecord) ([]int64, error) {
	order := []any{"send", topic}
	for _, r := range records {
		order = append(order, r)
	}
	words, err := d.ask(order...)
	offsets := make([]int64, len(words))
	for i, word := range words {
		if offsets[i], err = strconv.ParseInt(word, 10, 64); err != nil {
			break
		}
	}
	return offsets, err
}

func (d *pipedDriver) poll() ([]clientRecord, error) {
	words, err := d.ask("poll")
	records := make([]clientRecord, len(words))
	for i, word := range words {
		r := &records[i]
		if _, err = fmt.Sscan(strings.ReplaceAll(word, ",", " "), &r.partition, &r.offset, &r.timestamp, &r.key, &r.value, &r.header); err != nil {
			break
		}
	}
	return records, err
}

func (d *pipedDriver) end(commit bool) error {
	if commit {
		return d.tell("commit")
	}
	return d.tell("abort")
}

func (d *pipedDriver) listTopics() ([]string, error)  { return d.ask("list_topics") }
func (d *pipedDriver) deleteTopic(topic string) error { return d.tell("delete_topic", topic) }
func (d *pipedDriver) listGroups() ([]string, error)  { return d.ask("list_groups") }
func (d *pipedDriver) deleteGroup(group string) error { return d.tell("delete_group", group) }
func (d *pipedDriver) close() error                   { return d.tell("close") }
func (d *pipedDriver) save() error                    { return d.tell("save") }
func (d *pipedDriver) begin() error                   { return d.tell("begin") }
func (d *pipedDriver) sendOffsets() error             { return d.tell("send_offsets") }
func (d *pipedDriver) settle(verdicts []string) error {
	return d.tell("settle", strings.Join(verdicts, " "))
}
