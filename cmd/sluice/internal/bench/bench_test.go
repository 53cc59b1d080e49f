package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/gatewaytest"
	"sluice/kafkaproto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T) (*gateway.Gateway, string) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g := gatewaytest.New(t).Start(t, func(cfg *gateway.Config) { cfg.Self.KafkaAddr = l.Addr().String() })
	server := kafkaproto.New(kafkaproto.Config{Gateway: g})
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	t.Cleanup(func() {
		server.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return g, l.Addr().String()
}

func execute(ctx context.Context, addr, args string) ([]byte, error) {
	cmd := Command(func(_ context.Context, given []string) ([]kgo.Opt, error) {
		if addr != "" {
			given = []string{addr}
		}
		if len(given) == 0 {
			return nil, errors.New("no cluster")
		}
		return []kgo.Opt{kgo.SeedBrokers(given...)}, nil
	})
	var out bytes.Buffer
	cmd.SetOut(&out)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(strings.Fields(args))
	err := cmd.ExecuteContext(ctx)
	return out.Bytes(), err
}

func TestRuns(t *testing.T) {
	g, addr := serve(t)
	measure := func(t *testing.T, args string) (r result) {
		t.Helper()
		out, err := execute(t.Context(), addr, "--json --partitions 3 --record-bytes 100 --warmup 1h --duration 1h "+args)
		if err == nil {
			err = json.Unmarshal(out, &r)
		}
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	t.Run("the warm-up is not counted", func(t *testing.T) {
		// The window is a fraction of the run, so that records are reused.
		r := measure(t, "--keyed --producers 2 --buffer-bytes 20000 --max-bytes 200200")
		if r.Records != 2002 || r.Bytes != 200200 || r.TotalBytes != 400400 || r.MBPerSecond <= 0 {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("the duration ends a run", func(t *testing.T) {
		if r := measure(t, "--warmup 0 --duration 20ms --buffer-bytes 100"); r.Records == 0 || r.Seconds < 0.02 {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("latency", func(t *testing.T) {
		if r := measure(t, "--mode latency --max-bytes 2000"); r.Records != 20 || r.Latency.P50 <= 0 || r.Latency.Max < r.Latency.P50 {
			t.Errorf("got %+v, %+v", r, r.Latency)
		}
	})
	t.Run("consume reads all that was written", func(t *testing.T) {
		out, err := execute(t.Context(), "", "--bootstrap "+addr+" --mode consume --keyed --warmup 1h --duration 1h --max-bytes 102400")
		if err != nil || !strings.HasPrefix(string(out), "consumed 200 records of 1024 bytes") {
			t.Errorf("got %q, %v", out, err)
		}
	})
	t.Run("a refused record fails the run", func(t *testing.T) {
		for _, mode := range []string{modeProduce, modeLatency} {
			out, err := execute(t.Context(), addr, "--topic-config max.message.bytes=2000 --record-bytes 5000 --max-bytes 50000 --mode "+mode)
			if !errors.Is(err, kerr.MessageTooLarge) || len(out) > 0 {
				t.Errorf("%s: got %q, %v", mode, out, err)
			}
		}
	})
	t.Run("end offsets must match", func(t *testing.T) {
		topic, err := createTopic(t.Context(), &options{connect: []kgo.Opt{kgo.SeedBrokers(addr)}, partitions: 2, replicas: -1})
		if err != nil {
			t.Fatal(err)
		}
		if err := topic.expect(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "add up to 0") {
			t.Errorf("got %v", err)
		}
		interrupted, cancel := context.WithCancel(t.Context())
		cancel()
		if err := topic.remove(interrupted); err != nil {
			t.Error(err)
		}
	})
	if left := g.Catalog().All(); len(left) > 0 {
		t.Errorf("%d topics are left behind", len(left))
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--mode fast":                  "--mode",
		"--mode latency --producers 2": "--producers does not apply",
		"--partitions 0":               "--partitions",
		"--record-bytes 2000000":       "--batch-bytes",
		"--buffer-bytes 10":            "--buffer-bytes",
		"--batch-bytes 2000000":        "--request-bytes",
		"--max-bytes 10":               "--max-bytes",
		"--duration 0":                 "--duration",
	} {
		if _, err := execute(t.Context(), "", args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var samples []time.Duration
	for i := range 2000 {
		samples = append(samples, time.Duration(i+1)*time.Millisecond)
	}
	if got, want := *summarize(samples), (latency{1000, 1980, 1998, 2000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, want := *summarize(samples[:1]), (latency{1, 1, 1, 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
