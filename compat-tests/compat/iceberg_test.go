package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// icebergVenv returns a Python that has PyIceberg.
func icebergVenv(t *testing.T) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	venv := filepath.Join(cache, "sluice", "iceberg-venv")
	python := filepath.Join(venv, "bin", "python")
	if harness.Command(bounded(t), python, "-m", "pip", "--version").Run() != nil {
		output(t, harness.Command(bounded(t), "python3", "-m", "venv", "--clear", venv), "")
	}
	output(t, harness.Command(bounded(t), python, "-m", "pip", "install", "--quiet", "-r", "testdata/iceberg/requirements.txt"), "")
	return python
}

func TestPyIcebergReadsATableThatHasEvolvedAndBeenMerged(t *testing.T) {
	python, n := icebergVenv(t), harness.RunStandalone(t).Nodes[0]
	user := sqlUser{t, []string{"SLUICE_ADMIN_URL=http://" + n.HTTPAddr}}
	user.run("topics", "create", "orders")
	var status struct{ Location string }
	user.decode(&status, "export", "enable", "orders")
	producer, err := kgo.NewClient(kgo.SeedBrokers(n.KafkaAddr))
	must(t, err)
	t.Cleanup(producer.Close)

	const commits = 12 // with each schema
	day := time.Date(2024, time.February, 29, 23, 59, 59, 0, time.UTC)
	var want []string
	for _, fields := range []string{`{"name":"n","type":"int"}`, `{"name":"n","type":"long"},{"name":"note","type":"string","default":""}`} {
		schema := `{"type":"record","name":"Order","fields":[` + fields + `]}`
		prefix := registerAvro(t, n, "orders", schema)
		for range commits {
			for _, at := range []time.Time{day, day.Add(time.Second), time.UnixMilli(-1)} {
				i := len(want)
				value, row := map[string]any{"n": i}, fmt.Sprint(i, i, " None")
				if strings.Contains(fields, "note") {
					value, row = map[string]any{"n": int64(i) << 40, "note": "new"}, fmt.Sprint(i, int64(i)<<40, " new")
				}
				r := avroRecord(t, "orders", prefix, schema, value)
				r.Timestamp, want = at, append(want, row)
				must(t, producer.ProduceSync(bounded(t), r).FirstErr())
			}
			user.run("export", "flush", "orders")
		}
	}
	must(t, producer.ProduceSync(bounded(t), &kgo.Record{Topic: "orders", Value: []byte{0, 0, 0, 0, 99, 2}}).FirstErr())
	user.run("export", "flush", "orders")

	type snapshot struct {
		Operation     string
		Claimed, Rows int
	}
	var found struct {
		Rows, DayFiles, Reasons     []string
		Type                        string
		Files, DayRows, UndatedRows int
		History                     []snapshot
	}
	read := harness.Command(bounded(t), python, "testdata/iceberg/read_table.py", status.Location, "2024-02-29", "2024-03-01")
	must(t, json.Unmarshal([]byte(output(t, read, "")), &found))
	if !slices.Equal(found.Rows, want) || found.Type != "long" {
		t.Errorf("n is a %s, and the rows are %q, want %q", found.Type, found.Rows, want)
	}
	if found.DayRows != 2*commits || found.UndatedRows != 2*commits ||
		slices.ContainsFunc(found.DayFiles, func(path string) bool { return !strings.Contains(path, "/_date=2024-02-29/") }) {
		t.Errorf("%d rows have no date, and one day has %d in %q", found.UndatedRows, found.DayRows, found.DayFiles)
	}
	if found.Files > len(want)/2 || !slices.ContainsFunc(found.History, func(s snapshot) bool { return s.Operation == "replace" }) ||
		slices.ContainsFunc(found.History, func(s snapshot) bool { return s.Claimed != s.Rows }) {
		t.Errorf("there are %d files, after the snapshots %v", found.Files, found.History)
	}
	if len(found.Reasons) != 1 || !strings.Contains(found.Reasons[0], "id 99") {
		t.Errorf("records were set aside for %q", found.Reasons)
	}
}
