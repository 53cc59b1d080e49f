package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/icetable"
	"sluice/compute/export/internal/place"
	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
	"sluice/internal/rpc"
	"sluice/metadata"
	"sluice/offload/offloadtest"
	"sluice/offload/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	day    = 24 * 60 * 60 * 1000
	monday = 20_000 * day
	hourly = 60 * 60 * 1000 // a commit interval that leaves commits to Flush
)

// node is a gateway with its exports.
type node struct {
	*Service
	cfg   Config
	close func()
}

func (n *node) open(t testing.TB) {
	t.Helper()
	s, err := Open(t.Context(), n.cfg)
	if err != nil {
		t.Fatal(err)
	}
	n.Service, n.close = s, sync.OnceFunc(s.Close)
	t.Cleanup(n.close)
}

// rig is a topic, a node that can export it, and a bucket.
type rig struct {
	*gatewaytest.Topic
	node    *node
	nodes   []*node
	bucket  *offloadtest.Store
	records *metadata.Shelf[state]
}

func newRig(t *testing.T, partitions int32, edit func(*Config)) *rig {
	t.Parallel()
	r := &rig{Topic: &gatewaytest.Topic{TB: t, Cluster: gatewaytest.New(t)}, bucket: offloadtest.NewStore()}
	var err error
	r.records, err = metadata.OpenShelf[state](t.Context(), r.Cluster.Store, metadata.ExportShelf, nil)
	r.OK(err)
	t.Cleanup(r.records.Close)
	r.node = r.start(edit)
	r.Gateway = r.node.cfg.Gateway
	r.Topic = r.Another(catalog.Spec{Partitions: partitions})
	return r
}

// brisk has history expire, and dead attempts forgotten, at once.
func brisk(cfg *Config) { cfg.Keep, cfg.UploadGrace = 20*time.Millisecond, 20*time.Millisecond }

func (r *rig) start(edit func(*Config)) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.OK(err)
	g := r.Cluster.Start(r.TB, func(c *gateway.Config) {
		c.Self = metadata.Gateway{Node: id.Node(len(r.nodes) + 1), PeerAddr: listener.Addr().String()}
	})
	c := client.New(g, nil)
	r.Cleanup(c.Close)
	server, served := rpc.NewServer(rpc.ServerConfig{Cluster: g.Cluster().ID}), make(chan error)
	c.Register(server)
	go func() { served <- server.Serve(listener) }()
	r.Cleanup(func() { _ = errors.Join(server.Close(), <-served) })
	n := &node{cfg: Config{Store: r.Cluster.Store, Gateway: g, Client: c, URL: "s3://bucket", OpenStore: func(string) (store.Store, error) { return r.bucket, nil }}}
	if edit != nil {
		edit(&n.cfg)
	}
	n.open(r.TB)
	r.nodes = append(r.nodes, n)
	return n
}

// join starts another node, and waits for it to have its share of the slots.
func (r *rig) join(edit func(*Config)) *node {
	n := r.start(edit)
	r.Eventually("the slots are shared", func() bool {
		return !slices.ContainsFunc(r.nodes, func(n *node) bool {
			slots := n.cfg.Gateway.Slots()
			return len(slots.Claims()) != slots.Count()/len(r.nodes)
		})
	})
	return n
}

// move has the export run on a node.
func (r *rig) move(to *node) {
	slots, slot := to.cfg.Gateway.Slots(), to.slotOf(r.Name)
	r.OK(slots.Assign(r.Context(), map[id.Slot]id.Node{slot: slots.Self().Node}))
	r.Eventually("the slot has moved", func() bool { _, err := slots.Claim(slot); return err == nil })
}

// on is a partition, by way of its owner.
func (r *rig) on(partition int32) *gatewaytest.Topic {
	r.Helper()
	owner, err := r.Gateway.AwaitOwner(r.Context(), r.Name, partition)
	r.OK(err)
	t := *r.Topic
	t.Gateway, t.Index = r.nodes[owner.Node-1].cfg.Gateway, partition
	r.OK(t.Gateway.Catalog().Sync(r.Context()))
	return &t
}

func (r *rig) patience() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) enable(o Options) Status {
	r.Helper()
	s, err := r.node.Enable(r.patience(), r.Record(), o)
	r.OK(err)
	return s
}

func (r *rig) disable() { r.Helper(); r.OK(r.node.Disable(r.patience(), r.Record())) }

func (r *rig) flush() Status {
	r.Helper()
	s, err := r.node.Flush(r.patience(), r.Record())
	r.OK(err)
	return s
}

func (r *rig) status() Status {
	r.Helper()
	s, err := r.node.Status(r.Context(), r.Record())
	r.OK(err)
	return s
}

func (r *rig) state() *state {
	r.Helper()
	r.OK(r.records.Sync(r.Context()))
	item, _ := r.records.Get(keyOf(r.Record().ID))
	return &item.Value
}

func (r *rig) table() Table {
	r.Helper()
	t, err := r.node.Table(r.Context(), r.Record())
	r.OK(err)
	return t
}

func limits() record.Limits {
	return record.Limits{MaxBytes: 64 << 20, MinTimestamp: -1, MaxTimestamp: 1 << 62}
}

// kafka is a batch with a record for each time.
func (r *rig) kafka(value string, times ...int64) record.Batch {
	return r.parse(recordtest.New([]byte(value), times...))
}

func (r *rig) keyed(keys ...string) record.Batch {
	var records []kmsg.Record
	for i, key := range keys {
		records = append(records, kmsg.Record{OffsetDelta: int32(i), Key: []byte(key), Value: []byte("1")})
	}
	return r.parse(recordtest.Of(monday, records...))
}

func (r *rig) parse(b *recordtest.Batch) record.Batch {
	r.Helper()
	batch, err := record.ParseKafka(b.Bytes(), limits())
	r.OK(err)
	return batch
}

func (r *rig) pulsar(m *recordtest.Pulsar) record.Batch {
	r.Helper()
	batch, err := record.ParsePulsar(m.Bytes(), limits(), false)
	r.OK(err)
	return batch
}

// column reads the values, other than nulls, of a column of a file.
func (r *rig) column(object, name string) (values []string) {
	r.Helper()
	file, err := pqfile.NewParquetReader(bytes.NewReader(r.bucket.Bytes(object)))
	r.OK(err)
	index := file.MetaData().Schema.ColumnIndexByName(name)
	for group := 0; index >= 0 && group < file.NumRowGroups(); group++ {
		chunk, err := file.RowGroup(group).Column(index)
		r.OK(err)
		rows := file.RowGroup(group).NumRows()
		switch chunk := chunk.(type) {
		case *pqfile.Int32ColumnChunkReader:
			values = append(values, readAll(r, rows, chunk.ReadBatch)...)
		case *pqfile.Int64ColumnChunkReader:
			values = append(values, readAll(r, rows, chunk.ReadBatch)...)
		case *pqfile.ByteArrayColumnChunkReader:
			values = append(values, readAll[parquet.ByteArray](r, rows, chunk.ReadBatch)...)
		}
	}
	return values
}

func readAll[T any](r *rig, rows int64, read func(int64, []T, []int16, []int16) (int64, int, error)) (texts []string) {
	values := make([]T, rows)
	_, n, err := read(rows, values, make([]int16, rows), nil)
	r.OK(err)
	for _, v := range values[:n] {
		texts = append(texts, fmt.Sprint(v))
	}
	return texts
}

// files finds a table's files as a reader without a catalog does, and names them as the bucket does.
func (r *rig) files(folder string) (files []icetable.File) {
	r.Helper()
	hint := r.bucket.Bytes(folder + "/metadata/version-hint.text")
	if hint == nil {
		return nil
	}
	version, err := strconv.ParseInt(string(hint), 10, 64)
	r.OK(err)
	t, err := icetable.Load(r.Context(), place.New(r.bucket, "s3://bucket", folder), icetable.Head{Version: version}, 0)
	r.OK(err)
	r.OK(t.Files(r.Context(), nil, func(f icetable.File) error {
		f.Name = folder + "/" + f.Name
		files = append(files, f)
		return nil
	}))
	return files
}

func (r *rig) rowsFolder() string  { return r.state().Folder }
func (r *rig) asideFolder() string { return r.state().Folder + "/" + asideFolder }

func (r *rig) values(folder, column string) (values []string) {
	r.Helper()
	for _, f := range r.files(folder) {
		values = append(values, r.column(f.Name, column)...)
	}
	slices.Sort(values)
	return values
}

// has checks that a table has each of these, written PARTITION/OFFSET, once, and nothing else.
func (r *rig) has(folder string, want ...string) {
	r.Helper()
	var got []string
	for _, f := range r.files(folder) {
		partitions := r.column(f.Name, columns.PartitionColumn)
		for i, offset := range r.column(f.Name, columns.OffsetColumn) {
			got = append(got, partitions[i]+"/"+offset)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("%s has %d rows, %.500s; want %d, %.500s", folder, len(got), strings.Join(got, " "), len(want), strings.Join(want, " "))
	}
}

func span(partition, from, to int) (rows []string) {
	for offset := from; offset < to; offset++ {
		rows = append(rows, fmt.Sprint(partition, "/", offset))
	}
	return rows
}

// awaitTidy waits for the export to come to rest, and checks that the bucket has only what its current versions need.
func (r *rig) awaitTidy() {
	r.Helper()
	r.Eventually("the tables are tidy", func() bool {
		e := r.state()
		return e.Error == "" && !slices.ContainsFunc(e.Heads[:], func(h icetable.Head) bool {
			return len(h.Dead)+len(h.Loose) > 0 || h.Staged != ""
		}) && len(r.litter()) == 0
	})
}

func (r *rig) litter() (litter []string) {
	e := r.state()
	needed := map[string]bool{}
	for kind, folder := range []string{r.rowsFolder(), r.asideFolder()} {
		at := place.New(r.bucket, e.URL, folder)
		head := e.Heads[kind]
		if head.Version == 0 {
			continue
		}
		// What is needed is what is read, with the version before if this one has the same snapshot.
		watched := watchedStore{r.bucket, needed}
		t, err := icetable.Load(r.Context(), place.New(watched, e.URL, folder), head, 0)
		if err == nil {
			err = t.Files(r.Context(), nil, func(f icetable.File) error { needed[folder+"/"+f.Name] = true; return nil })
		}
		if err != nil || !t.Tidy() {
			return []string{at.Location() + " has yet to come to rest"}
		}
		needed[folder+"/metadata/version-hint.text"] = true
		needed[fmt.Sprintf("%s/metadata/v%d.metadata.json", folder, head.Pruned)] = true
	}
	return slices.DeleteFunc(append(r.bucket.Names(), r.bucket.Unfinished()...), func(name string) bool { return needed[name] })
}

type watchedStore struct {
	store.Store
	read map[string]bool
}

func (s watchedStore) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	s.read[name] = true
	return s.Store.Get(ctx, name, offset, length)
}
