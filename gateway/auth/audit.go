package auth

import (
	"cmp"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// In each refusalWindow, up to maxRefused clients get refusalsEach lines. Past that,
// refusals are only counted, so that no client fills the disk, or hides another's.
const (
	refusalWindow = 10 * time.Second
	refusalsEach  = 20
	maxRefused    = 1000
)

// audit writes the audit log.
type audit struct {
	log      *slog.Logger
	refusals *prometheus.CounterVec

	mu      sync.Mutex
	began   time.Time // the window
	written map[string]int
	omitted int // since the last line
}

func newAudit(log *slog.Logger, metrics prometheus.Registerer) *audit {
	return &audit{
		log: cmp.Or(log, slog.New(slog.DiscardHandler)), written: map[string]int{},
		refusals: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_auth_refusals_total", Help: "Credentials (authentication) and operations (authorization) that were refused.",
		}, []string{"stage"}),
	}
}

// Audit records that p asked for a change, and how that ended. action is the name of the
// request, and details are pairs as for slog. No secret may be among them.
func (a *Authority) Audit(p *Principal, action string, err error, details ...any) {
	details = append(append(describe(p), "action", action), details...)
	if err != nil {
		details = append(details, "error", err.Error())
	}
	a.audit.log.Info("change", details...)
}

func describe(p *Principal) []any {
	switch {
	case p == nil:
		return nil
	case p.Within.Tenant != "":
		return []any{"principal", p.Name, "tenant", p.Within.Tenant, "method", p.Method, "host", p.Host}
	}
	return []any{"principal", p.Name, "method", p.Method, "host", p.Host}
}

// refused records an operation that was not allowed, or whose principal was no longer valid.
func (l *audit) refused(p *Principal, op Operation, r Resource, valid bool) {
	l.refusals.WithLabelValues("authorization").Inc()
	var client string
	if p != nil {
		client = p.Within.Tenant + "/" + p.Name
	}
	if omitted, ok := l.admit(client); ok {
		l.write("refused", omitted, append(describe(p), "operation", op, "resource", r.String(), "authenticated", valid))
	}
}

// failed records a credential that was not accepted, and returns why.
func (l *audit) failed(by Method, name string, host netip.Addr, why error) error {
	l.refusals.WithLabelValues("authentication").Inc()
	if omitted, ok := l.admit(host.String()); ok {
		l.write("login failed", omitted, []any{"principal", name, "method", by, "host", host, "error", why.Error()})
	}
	return why
}

func (l *audit) write(event string, omitted int, details []any) {
	if omitted > 0 {
		details = append(details, "omitted", omitted)
	}
	l.log.Warn(event, details...)
}

// admit reports whether a client may have another line, and how many were left out before it.
func (l *audit) admit(client string) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.began) >= refusalWindow {
		l.began = time.Now()
		clear(l.written)
	}
	if n := l.written[client]; n >= refusalsEach || n == 0 && len(l.written) >= maxRefused {
		l.omitted++
		return 0, false
	}
	l.written[client]++
	omitted, l.omitted = l.omitted, 0
	return omitted, true
}
