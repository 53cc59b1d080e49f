package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

const (
	exportRate     quantity = "MB/s exported"
	exportCPURate  quantity = "MB exported for each CPU second"
	greatestMemory quantity = "MB resident at most"
)

func exportRow() row {
	return row{
		name: "export", nodes: 1, measure: (*trial).export,
		goals: []goal{
			{"A fixed bound: a backlog of Avro exported by a server with one core, MB/s", exportRate, nobody, 50},
			{"A fixed bound: the same, MB for each second of the server's CPU", exportCPURate, nobody, 50},
			{"A fixed bound: the server's greatest resident memory meanwhile, MB", greatestMemory, nobody, 512},
		},
	}
}

// export times a restarted server, held to one core, from enabling an export until the whole backlog is committed.
func (t *trial) export(ctx context.Context) error {
	duckdb, err := harness.DuckDB(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	node := t.cluster.Nodes[0]
	if err := node.Start(ctx); err != nil {
		return err
	}
	topic, err := createTopic(ctx, node, transferPartitions)
	if err != nil {
		return err
	}
	written, err := writeOrders(ctx, node, topic, t.transferBytes)
	if err != nil {
		return fmt.Errorf("writing: %w", err)
	}
	node.Env = append(node.Env, "GOMAXPROCS=1")
	if err := errors.Join(node.Stop(ctx), node.Start(ctx)); err != nil {
		return err
	}
	log.Printf("%s, %s: measuring process %d at http://%s", t.row.name, t.system, node.Pid(), node.HTTPAddr)

	url := "http://" + node.HTTPAddr + "/api/v1/persistent/public/default/" + topic + "/export"
	cpuBefore, err := cpuTime(node.Pid())
	if err != nil {
		return err
	}
	began := time.Now()
	if err := exportAll(ctx, url); err != nil {
		return err
	}
	elapsed := time.Since(began)
	cpuAfter, cpuErr := cpuTime(node.Pid())
	peak, peakErr := greatestResidentBytes(node.Pid())
	stored, checkErr := checkTable(ctx, duckdb, url, written)
	if err := errors.Join(cpuErr, peakErr, checkErr); err != nil {
		return err
	}
	megabytes := float64(written.bytes) / 1e6
	log.Printf("%s, %s: %d records of %s MB became %s MB of Parquet", t.row.name, t.system, written.count, number(megabytes), number(float64(stored)/1e6))
	t.record(exportRate, megabytes/elapsed.Seconds())
	t.record(exportCPURate, megabytes/(cpuAfter-cpuBefore).Seconds())
	t.record(greatestMemory, float64(peak)/1e6)
	return nil
}

func exportAll(ctx context.Context, url string) error {
	if _, err := request(ctx, http.MethodPut, url, "{}"); err != nil {
		return err
	}
	for {
		// It answers 503 if it has waited long and is not done.
		_, err := request(ctx, http.MethodPost, url+"/flush", "")
		if err == nil || !strings.Contains(err.Error(), http.StatusText(http.StatusServiceUnavailable)) || sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}

// checkTable has DuckDB read the files, and returns their size.
func checkTable(ctx context.Context, duckdb, url string, want *orders) (size int64, err error) {
	var table struct {
		Files []struct {
			Path  string
			Bytes int64
		}
	}
	answer, err := request(ctx, http.MethodGet, url+"/table", "")
	if err := errors.Join(err, json.Unmarshal(answer, &table)); err != nil {
		return 0, err
	}
	var paths []string
	for _, f := range table.Files {
		paths, size = append(paths, "'"+strings.ReplaceAll(strings.TrimPrefix(f.Path, "file://"), "'", "''")+"'"), size+f.Bytes
	}
	out, err := harness.Command(ctx, duckdb, "-csv", "-noheader", "-c",
		"SELECT count(*), count(DISTINCT (_partition_id, _offset)), sum(customer), sum(len(lines)) FROM read_parquet(["+strings.Join(paths, ",")+"])").CombinedOutput()
	got, wanted := strings.TrimSpace(string(out)), fmt.Sprintf("%d,%[1]d,%d,%d", want.count, want.customers, want.lines)
	if err != nil || got != wanted {
		return 0, errors.Join(err, fmt.Errorf("the table's rows, offsets and sums are %s, and should be %s", got, wanted))
	}
	return size, nil
}

const orderSchema = `{"type":"record","name":"Order","fields":[
	{"name":"id","type":"string"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"customer","type":"long"},{"name":"email","type":"string"},{"name":"coupon","type":["null","string"]},
	{"name":"status","type":{"type":"enum","name":"Status","symbols":["NEW","PAID","SHIPPED"]}},{"name":"gift","type":"boolean"},
	{"name":"address","type":{"type":"record","name":"Address","fields":[
		{"name":"street","type":"string"},{"name":"city","type":"string"},{"name":"zip","type":"int"}]}},
	{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[
		{"name":"sku","type":"string"},{"name":"count","type":"int"},{"name":"price","type":"double"}]}}},
	{"name":"tags","type":{"type":"map","values":"string"}}]}`

// orders makes records of about 200 bytes, with as much variety as a shop's, and keeps their totals.
type orders struct {
	random *rand.Rand
	prefix []byte // Confluent's

	count, bytes, customers, lines int
}

func (o *orders) next() *kgo.Record {
	b, n := append(make([]byte, 0, 256), o.prefix...), o.random.IntN
	long := func(v int) { b = binary.AppendVarint(b, int64(v)) }
	text := func(s string) {
		long(len(s))
		b = append(b, s...)
	}
	customer, lines := n(1_000_000), 1+n(4)
	text(fmt.Sprintf("%016x%016x", o.random.Uint64(), o.random.Uint64()))
	long(1_700_000_000_000 + o.count)
	long(customer)
	text("customer" + strconv.Itoa(customer) + "@example.com")
	if n(10) > 0 {
		long(0)
	} else {
		long(1)
		text("SAVE" + strconv.Itoa(n(20)))
	}
	long(n(3))
	b = append(b, byte(n(2)))
	text(strconv.Itoa(n(300)) + " Long Street " + strconv.Itoa(n(5000)))
	text("City " + strconv.Itoa(n(200)))
	long(n(100_000))
	long(lines)
	for range lines {
		text("SKU-" + strconv.Itoa(100_000+n(50_000)))
		long(1 + n(5))
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n(20_000))/100))
	}
	long(0)
	long(2)
	text("channel")
	text("channel-" + strconv.Itoa(n(4)))
	text("campaign")
	text("campaign-" + strconv.Itoa(n(50)))
	long(0)
	o.count, o.bytes, o.customers, o.lines = o.count+1, o.bytes+len(b), o.customers+customer, o.lines+lines
	return &kgo.Record{Key: strconv.AppendInt(nil, int64(customer), 10), Value: b}
}

// writeOrders registers their schema, and writes until their values have so many bytes.
func writeOrders(ctx context.Context, node *harness.Node, topic string, bytes int) (*orders, error) {
	var registered struct{ ID uint32 }
	body, _ := json.Marshal(map[string]string{"schema": orderSchema}) // strings cannot fail
	answer, err := request(ctx, http.MethodPost, "http://"+node.HTTPAddr+"/subjects/"+topic+"-value/versions", string(body))
	if err := errors.Join(err, json.Unmarshal(answer, &registered)); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(node.KafkaAddr), kgo.DefaultProduceTopic(topic), kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(batchBytes))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	o := &orders{random: rand.New(rand.NewPCG(1, 2)), prefix: binary.BigEndian.AppendUint32([]byte{0}, registered.ID)}
	outcome := kgo.AbortingFirstErrPromise(client)
	for o.bytes < bytes && ctx.Err() == nil {
		client.Produce(ctx, o.next(), outcome.Promise())
	}
	return o, errors.Join(ctx.Err(), client.Flush(ctx), outcome.Err())
}
