package compat

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// membersAndOne is three members of etcd, and a gateway that reaches them by their client ports.
func membersAndOne(dir string) (*harness.Cluster, error) {
	return harness.NewRoles(dir, []string{harness.AllRoles, harness.AllRoles, harness.AllRoles, "gateway"}, "--ledger-max-bytes", "16KiB")
}

// A counter writes 0, 1, 2 and so on to a topic's partitions in turn, until it is checked.
type counter struct {
	t     *testing.T
	seeds []string
	acked atomic.Int64
	stop  context.CancelFunc
	ended chan error
}

const counterTopic, counterPartitions = "counted", 8

func startCounter(t *testing.T, c *harness.Cluster) *counter {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.KafkaAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.AlwaysRetryEOF(), kgo.StopProducerOnDataLossDetected())
	must(t, err)
	t.Cleanup(client.Close)
	_, err = kadm.NewClient(client).CreateTopic(bounded(t), counterPartitions, -1, nil, counterTopic)
	must(t, err)
	writing, stop := context.WithCancel(t.Context())
	w := &counter{t: t, seeds: c.KafkaAddrs(), stop: stop, ended: make(chan error, 1)}
	go func() {
		var err error
		for i := 0; err == nil && writing.Err() == nil; i++ {
			record := &kgo.Record{Topic: counterTopic, Partition: int32(i % counterPartitions), Key: fmt.Append(nil, i), Value: []byte(rand.Text())}
			if err = client.ProduceSync(t.Context(), record).FirstErr(); err == nil {
				w.acked.Add(1)
			}
		}
		w.ended <- err
	}()
	return w
}

func (w *counter) awaitProgress() {
	w.t.Helper()
	goal := w.acked.Load() + 10*counterPartitions
	await(w.t, "more writes", func() bool { return w.acked.Load() >= goal })
}

// check reads back every record, once and in order.
func (w *counter) check() {
	w.t.Helper()
	w.awaitProgress()
	w.stop()
	must(w.t, <-w.ended)
	client, err := kgo.NewClient(kgo.SeedBrokers(w.seeds...), kgo.ConsumeTopics(counterTopic))
	must(w.t, err)
	defer client.Close()
	for ctx, left := bounded(w.t), w.acked.Load(); left > 0; {
		fetches := client.PollFetches(ctx)
		must(w.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if left--; string(r.Key) != strconv.FormatInt(r.Offset*counterPartitions+int64(r.Partition), 10) {
				w.t.Fatalf("offset %d of partition %d has %s", r.Offset, r.Partition, r.Key)
			}
		}
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func logOf(t *testing.T, n *harness.Node) string {
	log, err := os.ReadFile(n.LogPath)
	must(t, err)
	return string(log)
}

// expectRefusedStart waits for a node to exit by itself with a last line that has want.
func expectRefusedStart(t *testing.T, n *harness.Node, want string) {
	t.Helper()
	must(t, n.Launch())
	await(t, fmt.Sprint("node ", n.ID, " to exit"), func() bool { return !n.Running() })
	lines := strings.Split(strings.TrimSpace(n.LogTail()), "\n")
	if last := lines[len(lines)-1]; !strings.HasPrefix(last, "sluice: ") || !strings.Contains(last, want) {
		t.Errorf("node %d ended with %q, want %q", n.ID, last, want)
	} else {
		t.Log(last)
	}
}

func newSecret() string { return rand.Text() + rand.Text() }

func TestPlainClusterTakesUpASecretAndDropsItWithItsData(t *testing.T) {
	c := harness.Run(t, membersAndOne)
	w := startCounter(t, c)
	w.awaitProgress()
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte(newSecret()), 0o600))
	for _, step := range []struct{ file, tooEarly string }{{secret, "it has no TLS between nodes"}, {"", "it requires TLS between nodes"}} {
		for _, n := range []*harness.Node{c.Nodes[3], c.Nodes[2]} {
			must(t, n.Stop(bounded(t)))
			n.AddFlags("--cluster-secret-file", step.file)
			expectRefusedStart(t, n, step.tooEarly)
		}
		for _, n := range c.Nodes[:2] {
			must(t, n.Stop(bounded(t)))
			n.AddFlags("--cluster-secret-file", step.file)
		}
		must(t, c.Start(t.Context()))
		w.awaitProgress()
	}
	w.check()
}

func TestSecretIsRotatedUnderLoad(t *testing.T) {
	c := harness.Run(t, harness.WithSecret(membersAndOne))
	old, err := os.ReadFile(c.SecretFile)
	must(t, err)
	w, fresh := startCounter(t, c), newSecret()
	for step, text := range []string{string(old) + fresh, fresh} {
		must(t, os.WriteFile(c.SecretFile, []byte(text), 0o600))
		for _, n := range c.Nodes {
			await(t, "a reload", func() bool { return strings.Count(logOf(t, n), "reloaded the TLS files") > step })
		}
		w.awaitProgress()
	}

	stale := filepath.Join(t.TempDir(), "stale")
	must(t, os.WriteFile(stale, old, 0o600))
	for _, n := range []*harness.Node{c.Nodes[3], c.Nodes[0]} {
		n.Kill()
		w.awaitProgress()
		n.AddFlags("--cluster-secret-file", stale)
		expectRefusedStart(t, n, "none of the secrets in this node's --cluster-secret-file")
		n.AddFlags("--cluster-secret-file", c.SecretFile)
		must(t, errors.Join(n.Wipe(), n.Start(t.Context()))) // it joins those that never restarted
	}
	w.check()

	c.Kill()
	for _, n := range c.Nodes[:3] {
		must(t, filepath.WalkDir(n.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(path)
			if bytes.Contains(data, []byte("PRIVATE KEY")) || bytes.Contains(data, []byte(fresh)) || strings.Contains(logOf(t, n), fresh) {
				t.Errorf("a key or the secret is in %s, or in the log", path)
			}
			return err
		}))
	}
}

func TestNodesUseTheOperatorsCertificates(t *testing.T) {
	pki, err := harness.NewPKI(t.TempDir())
	must(t, err)
	give := func(n *harness.Node, pki *harness.PKI, name string) error {
		pair, err := pki.Node(name)
		n.AddFlags("--peer-cert", pair.CertFile, "--peer-key", pair.KeyFile, "--peer-ca", pki.CAFile, "--peer-cert-name", name)
		return err
	}
	const name = "nodes.example.com"
	c := harness.Run(t, harness.With(membersAndOne, func(c *harness.Cluster, _ string) (err error) {
		for _, n := range c.Nodes {
			err = errors.Join(err, give(n, pki, name))
		}
		return err
	}))
	w := startCounter(t, c)
	w.awaitProgress()
	other, err := harness.NewPKI(t.TempDir())
	must(t, err)
	for _, n := range []*harness.Node{c.Nodes[0], c.Nodes[3]} {
		n.Kill()
		w.awaitProgress()
		must(t, give(n, other, name))
		expectRefusedStart(t, n, "its certificate fails against --peer-ca")
		must(t, give(n, pki, "alice"))
		expectRefusedStart(t, n, "lacks the DNS name alice")
		must(t, errors.Join(give(n, pki, name), n.Start(t.Context())))
	}
	w.check()
}

func TestNodesWithASecretUseAnExternalEtcd(t *testing.T) {
	for name, find := range map[string]func() (string, error){
		"embedded version": harness.EtcdFromSource,
		"older":            func() (string, error) { return harness.EtcdFromConda(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			bin, err := find()
			must(t, err)
			checkExternalEtcd(t, bin)
		})
	}
}

func checkExternalEtcd(t *testing.T, bin string) {
	pki, err := harness.NewPKI(t.TempDir())
	must(t, err)
	server, err := pki.Node()
	must(t, err)
	client, err := pki.Client("sluice")
	must(t, err)
	var https string
	etcd := harness.Run(t, harness.With(func(dir string) (*harness.Cluster, error) { return harness.NewEtcd(dir, bin, 1) },
		func(c *harness.Cluster, _ string) error {
			addr, err := c.ReserveAddr()
			https = "https://" + addr
			c.Nodes[0].AddFlags("--listen-client-urls", c.EtcdURLs()+","+https, "--advertise-client-urls", https,
				"--cert-file", server.CertFile, "--key-file", server.KeyFile, "--trusted-ca-file", pki.CAFile, "--client-cert-auth")
			return err
		}))
	c := harness.Run(t, harness.WithSecret(func(dir string) (*harness.Cluster, error) {
		return harness.NewRoles(dir, slices.Repeat([]string{"bookie,gateway"}, 3),
			"--etcd", https, "--etcd-ca", pki.CAFile, "--etcd-cert", client.CertFile, "--etcd-key", client.KeyFile)
	}))
	w := startCounter(t, c)
	w.awaitProgress()
	sluice, err := harness.Binary()
	must(t, err)
	expectMatch(t, output(t, harness.Command(bounded(t), sluice, "members", "list", "--admin-url", c.Nodes[0].HTTPAddr), ""), "leader")

	n := c.Nodes[2]
	must(t, n.Stop(bounded(t)))
	other, err := harness.NewPKI(t.TempDir())
	must(t, err)
	for _, step := range []struct{ flags, want string }{
		{"--etcd-cert= --etcd-key=", "check --etcd-cert"},
		{"--etcd-ca " + other.CAFile, "fails against --etcd-ca"},
		{"--etcd-ca=", "an external etcd needs --etcd-ca"},
		{"--cluster-secret-file=", "fails against --etcd-ca"},
		{"--etcd-ca " + pki.CAFile + " --etcd-cert " + client.CertFile + " --etcd-key " + client.KeyFile, ""},
	} {
		if n.AddFlags(strings.Fields(step.flags)...); step.want != "" {
			expectRefusedStart(t, n, step.want)
		}
	}
	// This etcd is no judge of who is a node, so it is the others' peer ports that say no.
	must(t, n.Launch())
	await(t, "the node to say why it has no bookies", func() bool {
		err := n.Ready(t.Context())
		return err != nil && strings.Contains(err.Error(), "it requires TLS between nodes")
	})
	n.Kill()
	n.AddFlags("--cluster-secret-file", c.SecretFile)
	must(t, n.Start(t.Context()))
	w.check()

	harness.Run(t, harness.WithSecret(harness.Standalone("--etcd", etcd.EtcdURLs()))) // without TLS, on loopback
}
