package group

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"sluice/gateway/offsets"
)

func TestFailuresToStoreAreLoggedOnceAMinute(t *testing.T) {
	var log bytes.Buffer
	c := &Coordinator{ctx: context.Background(), logger: slog.New(slog.NewTextHandler(&log, nil))}
	for range 100 {
		c.logStoreFailure(offsets.Group{Name: "g"}, errDisk)
	}
	c.storeFailures.logged = time.Now().Add(-time.Minute)
	c.logStoreFailure(offsets.Group{Name: "g"}, errDisk)
	if got := log.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "failures=100") {
		t.Fatalf("logged:\n%s", got)
	}
}
