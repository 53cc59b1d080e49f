package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/catalog"
)

func TestStorageCommands(t *testing.T) {
	t.Parallel()
	bucket := t.TempDir()
	node := startNode(t, t.TempDir(), "standalone --disk-class ssd --hot-class ssd --offload-url file://"+bucket+
		" --offload-after 2h --offload-bytes 1G --offload-delete-lag 3h --offload-rate 100M --warm-after 1m")
	node.printed("HTTP")
	for name, test := range map[string]func(*testing.T, *run){
		"policies are set, read and removed": testTierPolicies,
		"a topic goes to the bucket":         testOffload,
		"an object is read offline":          testOfflineObject,
		"a topic is compacted":               testCompaction,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, node)
		})
	}
}

func testTierPolicies(t *testing.T, n *run) {
	const namespace, topic = "public/tiered", "public/tiered/t"
	n.client(t, "", "namespaces create "+namespace).succeeds()
	n.client(t, "", "topics create "+topic).succeeds()
	n.client(t, "", "topics get-offload-policies --applied "+topic).prints("InMillis 10800000\n", "InBytes 1073741824\n", "InSeconds 7200\n")
	n.client(t, "", "topics get-disk-classes --applied "+topic).prints("hot ssd\n", "warmAfterMs 60000\n")
	checkPolicies(t, n, namespace, topic, []policyCase{
		{"namespaces", "offload-threshold", "-s 1K -t 2m", "offloadThreshold 1024\noffloadThresholdInSeconds 120\n"},
		{"namespaces", "offload-threshold", "-s -1 -t unlimited", "offloadThresholdInSeconds -1\n"},
		{"namespaces", "offload-deletion-lag", "--lag 90", "90000\n"},
		{"namespaces topics", "offload-policies", "-t 1M --offloadThresholdInSeconds 1d --offloadDeletionLagInMillis 90", "InMillis 90\n"},
		{"namespaces topics", "offload-policies", "--offloadAfterElapsed unlimited --offloadAfterThreshold 5", "InMillis -1\nmanagedLedgerOffloadThresholdInBytes 5\n"},
		{"namespaces topics", "compaction-threshold", "--threshold 5G", "5368709120\n"},
		{"namespaces topics", "disk-classes", "--hot any --warm ssd --warm-after 1s", "hot -\nwarm ssd\nwarmAfterMs 1000\n"},
	})
	n.client(t, "", "namespaces clear-offload-deletion-lag "+namespace).succeeds()
	n.client(t, "", "namespaces set-offload-threshold -t 1500ms "+namespace).fails("not a multiple of 1s")
	n.client(t, "", "namespaces set-disk-classes --hot hdd "+namespace).fails(`0 have the --disk-class "hdd"`)
}

func (r *run) ledgers(t *testing.T, topic string) (list []ledger) {
	r.client(t, "", "ledgers list --json "+topic).decode(&list)
	return list
}

func testOffload(t *testing.T, n *run) {
	line := strings.Repeat("x", 1000) + "\n"
	n.client(t, "", "topics create cold -p 2").succeeds()
	for range 3 {
		n.client(t, "", "topics unload cold").succeeds() // which seals its ledger
		n.client(t, line, "produce cold -p 1").succeeds()
	}
	n.client(t, "", "ledgers list cold").prints(" sealed hot 0 1 ", " open hot 2 3 ", " 1 -\n")
	n.client(t, "", "topics offload-status cold -w").prints("has not been asked for")
	for _, c := range []struct{ flags, want string }{{"-s 1M", "[false false false]"}, {"-s 1500", "[true true false]"}, {"", "[true true true]"}} {
		n.client(t, "", "topics offload cold -w "+c.flags).prints("Offload succeeded")
		var uploaded []bool
		for _, l := range n.ledgers(t, "cold") {
			uploaded = append(uploaded, l.Object.Name != "")
		}
		if fmt.Sprint(uploaded) != c.want {
			t.Errorf("with %q, uploaded: %v, want %s", c.flags, uploaded, c.want)
		}
	}
	n.client(t, "", "topics offload cold").prints("sluice topics offload-status cold -w")
	n.client(t, "", "topics offload-status cold -w").prints("Offload succeeded")

	var r storageReport
	n.client(t, "", "topics storage cold --json --hot-price 1073741824 --bucket-price 2147483648").decode(&r)
	if s := r.Total; s.Records < 3000 || s.Hot != s.Records || s.Bucket <= s.Records || math.Abs(*s.Cost-float64(s.Hot+2*s.Bucket)) > 0.01 {
		t.Errorf("the storage is %+v, at a cost of %v", s, *s.Cost)
	}
	n.client(t, "", "topics storage cold --hot-price 0.08").fails("--bucket-price: it is missing")
	n.client(t, "", "topics storage cold --hot-price NaN").fails("not a price")
	n.client(t, "", "topics storage missing").fails("no such topic")
	n.client(t, "", "topics storage --namespace public/missing").fails("no such namespace")
	n.client(t, "", "topics create public/default/empty").succeeds()
	n.client(t, "", "topics storage --hot-price 1 --bucket-price 1").prints("A MONTH\n", "\nempty 0 B 0 B 0 B 0 B 0.00\n", "\n(total) ")

	n.client(t, "", "topics set-offload-policies cold --offloadDeletionLagInMillis 0").succeeds()
	eventually(t, "the ledgers to leave the bookie", func() bool {
		return strings.Count(n.client(t, "", "ledgers list cold").succeeds(), " bucket ") == 3
	})
	if left := n.client(t, "", "ledgers list cold --exclude-bucket").succeeds(); strings.Contains(left, " bucket ") {
		t.Errorf("on the bookie:\n%s", left)
	}
	n.client(t, "", "ledgers list cold-partition-1").prints(" sealed bucket 0 1 ")
	n.client(t, "", "consume cold --from earliest -n 3").prints(line + line + line)
}

// damage changes a byte of a file, within the given text.
func damage(t *testing.T, path, text string) (copied string) {
	data, err := os.ReadFile(path)
	at := bytes.Index(data, []byte(text))
	if err != nil || at < 0 {
		t.Fatalf("no %q in %s: %v", text, path, err)
	}
	data[at]++
	copied = filepath.Join(t.TempDir(), filepath.Base(path))
	if err := os.WriteFile(copied, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return copied
}

func testOfflineObject(t *testing.T, n *run) {
	n.client(t, "a:first\nb:second\n", "produce kept --key-separator :").succeeds()
	n.client(t, "", "topics offload kept -w").succeeds()
	l := n.ledgers(t, "kept")[0]
	url := n.printed("Bucket") + "/" + l.Object.Name
	file := strings.TrimPrefix(url, "file://")
	for _, source := range []string{url, file} {
		launch(t, nil, "ledgers inspect "+source).prints(fmt.Sprintf("\n%d ", l.ID), " 0 2 ", " 0 "+l.Object.Name+"\n")
		launch(t, nil, "ledgers entries "+source).prints(fmt.Sprintf("\n%d 0 - - - ", l.ID), fmt.Sprintf("\n%d 1 - 0 ", l.ID))
		launch(t, nil, "ledgers records --key-separator = "+source).prints("a=first\nb=second\n")
		launch(t, nil, "ledgers records --json "+source).prints(`"offset":1,`, `"key":"b","value":"second"}`)
	}
	broken := launch(t, nil, "ledgers records "+damage(t, file, "second"))
	if broken.fails("damaged"); strings.Contains(broken.stdout.String(), "econd") {
		t.Errorf("damage came out as data: %s", &broken.stdout)
	}
	launch(t, nil, "ledgers inspect "+url+"x").fails("not found")
	launch(t, nil, "ledgers inspect "+filepath.Dir(file)).fails("is a directory")
	launch(t, nil, "ledgers inspect storage_test.go").fails("neither an offloaded ledger nor a manifest")

	n.client(t, "", "topics set-offload-policies kept --offloadDeletionLagInMillis 0").succeeds()
	eventually(t, "the ledger to leave the bookie", func() bool { return n.ledgers(t, "kept")[0].Tier == "bucket" })
	manifests, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "*.manifest")) // the pattern is valid
	launch(t, nil, "ledgers inspect "+strings.Join(manifests, " ")).prints(" 0 2 ", l.Object.Name)
}

func testCompaction(t *testing.T, n *run) {
	n.client(t, "a:1\nb:2\na:3\n", "produce latest --key-separator :").succeeds()
	n.client(t, "", "topics compaction-status latest").prints("has not been asked for")
	n.client(t, "", "topics compact latest -w").prints("Compaction succeeded")
	n.client(t, "", "topics compaction-status latest --json").prints(`"status": "SUCCESS"`)
	n.client(t, "", "consume latest --from earliest -n 2 --key-separator :").prints("b:2\na:3\n")
}

func TestJournalIsReadWithNoNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := startNode(t, dir, "standalone --offload-after 1m")
	for _, line := range []string{"first", "second", "third"} {
		n.client(t, line, "produce a").succeeds()
	}
	n.client(t, "other", "produce b").succeeds()
	n.client(t, "", "consume b --group g --from earliest -n 1").succeeds() // which writes a table
	n.client(t, "", "topics offload a").fails("--offload-url")
	only := fmt.Sprintf(" --ledger %d ", n.ledgers(t, "a")[0].ID)
	if n.stop(); !strings.Contains(n.stderr.String(), "--offload-after has no effect") {
		t.Errorf("no warning in:\n%s", &n.stderr)
	}

	segment := filepath.Join(dir, "journal", "0000000000000001.seg")
	launch(t, nil, "ledgers records "+segment).prints("first\nsecond\nthird\nother\n")
	var r sourceReport
	if launch(t, nil, "ledgers inspect --json"+only+segment).decode(&r); len(r.Ledgers) != 1 || r.Ledgers[0].End != 3 || r.Ledgers[0].LAC < 2 {
		t.Errorf("the segment has %+v", r)
	}
	launch(t, nil, "ledgers entries --json"+only+segment).prints(`"firstOffset":2,"endOffset":3}`)
	launch(t, nil, "ledgers entries --ledger 999999 "+segment).fails("no entry of ledger 999999")

	damaged := damage(t, segment, "second")
	for verb, want := range map[string]string{"records": "first\nthird\n", "entries": "checksum", "inspect --json": `"damagedEntries": 1`} {
		r := launch(t, nil, "ledgers "+verb+only+damaged)
		if r.fails("cannot be read"); !strings.Contains(r.stdout.String(), want) {
			t.Errorf("%s: no %q in:\n%s", verb, want, &r.stdout)
		}
	}
}

func TestEntryLogIsReadWhileItsNodeRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := startNode(t, dir, "standalone --collect-interval 20ms --sort-after 1ms")
	n.client(t, "stays", "produce a").succeeds()
	for range 3 {
		n.client(t, strings.Repeat("x", 1<<20), "produce b").succeeds()
	}
	n.client(t, "", "topics delete b").succeeds()
	eventually(t, "an entry log with the record that is left", func() bool {
		logs, _ := filepath.Glob(filepath.Join(dir, "bookie", "entries-*", "*.log")) // the pattern is valid
		return slices.ContainsFunc(logs, func(log string) bool {
			r := launch(t, nil, "ledgers records "+log)
			r.wait()
			return r.status == 0 && strings.HasPrefix(r.stdout.String(), "stays\n")
		})
	})
}

func TestNodeWithAFullDiskStaysReady(t *testing.T) {
	t.Parallel()
	n := startNode(t, t.TempDir(), "standalone --disk-max-bytes 16M --disk-reserve 12M")
	n.client(t, strings.Repeat(strings.Repeat("x", 1<<19)+"\n", 16), "produce t") // which waits for room
	eventually(t, "a full disk", func() bool { return !strings.Contains(n.client(t, "", "status").succeeds(), "writable") })
	if got := get(n.printed("HTTP") + "/readyz"); !strings.HasPrefix(got, "200") {
		t.Errorf("/readyz is %s", got)
	}
}

func TestOffloadRateHoldsAnUploadBack(t *testing.T) {
	t.Parallel()
	n := startNode(t, t.TempDir(), "standalone --offload-rate 1K --offload-url file://"+t.TempDir())
	n.client(t, strings.Repeat("x", 4<<20), "produce t").succeeds()
	n.client(t, "", "topics offload t").succeeds()
	for until := time.Now().Add(time.Second); time.Now().Before(until) && !t.Failed(); time.Sleep(50 * time.Millisecond) {
		n.client(t, "", "topics offload-status t").prints("Offload is running")
	}
	n.stop() // which does not wait for the upload
}

// screen is an output that says it is a terminal.
type screen struct {
	bytes.Buffer
	fs.FileInfo
}

func (s *screen) Stat() (fs.FileInfo, error) { return s, nil }
func (*screen) Mode() fs.FileMode            { return fs.ModeCharDevice }

func TestWaitShowsProgressAndEndsAsTheTaskDoes(t *testing.T) {
	for last, want := range map[string]string{"SUCCESS": "<nil>", "ERROR": "failed: no room", "NOT_RUN": "not known to be complete"} {
		states := []string{"RUNNING", last}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(map[string]any{"status": states[0], "lastError": "no room", "doneBytes": 1 << 20, "totalBytes": 4 << 20})
			states = states[1:]
		}))
		var s screen
		topic, _ := catalog.ParseAddress("t")
		_, err := task{"offload", "Offload"}.await(t.Context(), admin{base: server.URL, timeout: time.Minute, http: server.Client()}, topic, newProgress(&s))
		server.Close()
		if !strings.Contains(fmt.Sprint(err), want) || s.String() != "\r\x1b[KOffload is running: 1.0 MiB of 4.0 MiB (25%)\r\x1b[K" {
			t.Errorf("ending in %s: got %v and %q", last, err, s.String())
		}
	}
	if newProgress(&output{}).terminal != nil {
		t.Error("progress would go to a pipe")
	}
}
