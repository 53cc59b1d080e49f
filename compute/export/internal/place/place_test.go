package place

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"

	"sluice/offload/offloadtest"
)

func TestObjectOfManyPartsSurvivesALostReplyToEachCall(t *testing.T) {
	bucket := offloadtest.NewStore()
	var lost sync.Map
	bucket.Inject(func(c offloadtest.Call) offloadtest.Fault {
		if _, again := lost.LoadOrStore(c, true); again || c.Op == offloadtest.Size {
			return offloadtest.Fault{}
		}
		return offloadtest.Fault{Err: errors.New("the reply was lost"), Landed: true}
	})
	p, want := New(bucket, "s3://bucket", "t"), bytes.Repeat([]byte("1234567"), partBytes/3)
	w := p.Create(t.Context(), "file")
	if _, err := w.Write(want); err != nil || len(w.part) > partBytes {
		t.Fatalf("it holds %d bytes: %v", len(w.part), err)
	}
	if err := w.Finish(); err != nil {
		t.Fatal(err)
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(p.Open(t.Context(), "file", w.Size()), got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("it reads back differently: %v", err)
	}
	if err := p.Purge(t.Context(), "none", nil); err == nil {
		t.Fatal("a listing that failed is not reported")
	}
}

func TestLocationIsAsReadersWriteIt(t *testing.T) {
	for address, want := range map[string]string{
		"file:///my%20data": "file:///my data/t", "s3://bucket": "s3://bucket/t", "s3://bucket/p/": "s3://bucket/p/t", "hdfs://me@node:8020/d": "hdfs://node:8020/d/t",
	} {
		if got := Location(address, "t"); got != want {
			t.Errorf("%s gives %s, want %s", address, got, want)
		}
	}
}
