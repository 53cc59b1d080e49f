// Package proxied is one tenant's work through a proxy, by TLS and with credentials, while a gateway fails.
package proxied

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

// The tenant's admin, whose home is the namespace.
const (
	User      = "alice"
	Password  = "alice-password-for-tests"
	namespace = "acme/shop"
)

// Partitions is enough for every one of three gateways to have some of each topic.
const Partitions = 6

const patience = 2 * time.Minute

// Target is all that a client knows of the cluster: a proxy's TLS listeners.
type Target struct {
	Kafka, Pulsar, HTTP string
	CAFile              string
}

// TargetOf describes a proxy of a cluster that is laid out Secured, with --deduplication.
func TargetOf(c *harness.Cluster, proxy *harness.Node) Target {
	return Target{Kafka: proxy.KafkaTLSAddr, Pulsar: proxy.PulsarTLSAddr, HTTP: proxy.HTTPTLSAddr, CAFile: c.PKI.CAFile}
}

// Tenant is a client that has an account.
type Tenant struct {
	Target
	t     *testing.T
	tls   *tls.Config
	token string
}

// Enrol makes the tenant and its admin, through the proxy.
func Enrol(t *testing.T, target Target) *Tenant {
	t.Helper()
	w := &Tenant{Target: target, t: t, tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}}
	authority, err := os.ReadFile(target.CAFile)
	w.must(err)
	w.tls.RootCAs.AppendCertsFromPEM(authority)

	admin := func(method, path, body string) string {
		return w.rest(harness.AdminUser, harness.AdminPassword, method, path, body)
	}
	admin(http.MethodPut, "/admin/v2/tenants/acme", fmt.Sprintf(`{"adminRoles":[%q],"allowedClusters":["test"]}`, User))
	admin(http.MethodPut, "/admin/v2/namespaces/"+namespace, "")
	admin(http.MethodPut, "/api/v1/users/"+User, fmt.Sprintf(`{"home":%q,"password":%q}`, namespace, Password))
	var issued struct{ Token string }
	w.must(json.Unmarshal([]byte(admin(http.MethodPost, "/api/v1/users/"+User+"/tokens", `{"lifetimeSeconds":3600}`)), &issued))
	w.token = issued.Token
	return w
}

// CreateTopic makes one in the tenant's namespace.
func (w *Tenant) CreateTopic(name string) {
	w.t.Helper()
	w.rest(User, Password, http.MethodPut, "/admin/v2/persistent/"+namespace+"/"+name+"/partitions", fmt.Sprint(Partitions))
}

func (w *Tenant) rest(user, password, method, path, body string) string {
	w.t.Helper()
	req, err := http.NewRequestWithContext(w.t.Context(), method, "https://"+w.HTTP+path, strings.NewReader(body))
	w.must(err)
	req.SetBasicAuth(user, password)
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: w.tls, DisableKeepAlives: true}, Timeout: patience}).Do(req)
	w.must(err)
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if w.must(err); resp.StatusCode >= http.StatusMultipleChoices {
		w.t.Fatalf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return string(reply)
}

func (w *Tenant) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// flow is numbered records on their way through one protocol.
type flow struct {
	name string
	// run sends until stop is closed, and checks that every record arrived, once and in order.
	run     func(ctx context.Context, stop <-chan struct{}, arrived *atomic.Int64) error
	arrived atomic.Int64
}

// Survive keeps records flowing by Kafka and by Pulsar, with at least so many before and after each fault.
func (w *Tenant) Survive(records int64, faults ...func()) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	flows, stop := []*flow{w.kafkaFlow(), w.pulsarFlow()}, make(chan struct{})
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, f := range flows {
		running.Go(func() {
			if err := f.run(ctx, stop, &f.arrived); err != nil {
				w.t.Errorf("%s, after %d records: %v", f.name, f.arrived.Load(), err)
				cancel()
			}
		})
	}
	progress := func() {
		for _, f := range flows {
			for goal := f.arrived.Load() + records; f.arrived.Load() < goal; time.Sleep(5 * time.Millisecond) {
				if ctx.Err() != nil {
					w.t.Fatalf("%s has stopped at %d records", f.name, f.arrived.Load())
				}
			}
		}
	}
	progress()
	for _, fault := range faults {
		fault()
		progress()
	}
	close(stop)
	running.Wait()
}

// pace calls send with 0, 1, 2 and so on until stop is closed, and returns how often.
func pace(ctx context.Context, stop <-chan struct{}, send func(n int)) (sent int) {
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for ; ; sent++ {
		select {
		case <-stop:
			return sent
		case <-ctx.Done():
			return sent
		case <-tick.C:
			send(sent)
		}
	}
}

// tally checks that record n is the next of partition n modulo Partitions.
type tally struct {
	next  [Partitions]int
	count int
}

func (t *tally) add(partition int32, value []byte) error {
	if want := fmt.Sprint(t.next[partition]*Partitions + int(partition)); string(value) != want {
		return fmt.Errorf("partition %d has record %s where %s is due", partition, value, want)
	}
	t.next[partition]++
	t.count++
	return nil
}
