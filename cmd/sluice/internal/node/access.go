package node

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sluice/gateway/auth"
	"sluice/internal/certs"
	"sluice/internal/config"
)

// adminPasswordVariable is no setting, as flags show in process lists and files get shared.
const adminPasswordVariable = "SLUICE_ADMIN_PASSWORD"

// accessSettings say how clients prove who they are, and how the node does to them.
type accessSettings struct {
	enforce                  bool
	anonymous, adminPassword string
	cert, key, clientCA      string
	principal                string
	auditPath                string
	auditBytes               int64
}

func (a *accessSettings) bind(f *pflag.FlagSet) {
	a.principal, a.auditBytes = "cn", defaultAuditBytes
	config.BoolVar(f, &a.enforce, "auth", "make clients prove who they are; the first start takes admin's password from "+adminPasswordVariable)
	f.StringVar(&a.anonymous, "anonymous-role", "", "with --auth, the principal of a client that shows no credential (default refuse it)")
	f.StringVar(&a.cert, "tls-cert", "", "the PEM certificate, with its chain, that the TLS listeners show; reloaded when it changes")
	f.StringVar(&a.key, "tls-key", "", "the PEM key of --tls-cert")
	f.StringVar(&a.clientCA, "tls-client-ca", "", "the PEM authorities whose certificates identify clients")
	f.Var(config.Choice(&a.principal, "cn", "subject"), "tls-principal", "what names a certificate's principal: cn or subject")
	f.StringVar(&a.auditPath, "audit-log", "", "with --auth, a file for changes and refusals, as JSON lines (default the node's log)")
	f.Var(config.Size(&a.auditBytes, 64<<10, math.MaxInt64), "audit-log-max-bytes", "the size at which that file is rotated")
}

// ReadEnvironment takes what only the environment may say.
func (s *Settings) ReadEnvironment(environ []string) {
	for _, variable := range environ {
		if password, ok := strings.CutPrefix(variable, adminPasswordVariable+"="); ok {
			s.access.adminPassword = password
		}
	}
}

// check refuses what would do nothing, as its author believes in a guard that is not there.
func (a *accessSettings) check() error {
	switch {
	case a.anonymous != "" && !a.enforce:
		return config.Errorf("anonymous-role", "it does nothing without --auth")
	case a.clientCA != "" && !a.enforce:
		return config.Errorf("tls-client-ca", "it does nothing without --auth, as a client that shows no certificate may do anything")
	case a.principal != "cn" && a.clientCA == "":
		return config.Errorf("tls-principal", "it does nothing without --tls-client-ca")
	case a.auditPath != "" && !a.enforce:
		return config.Errorf("audit-log", "it needs --auth, without which nobody is known and nothing is refused")
	case a.auditBytes != defaultAuditBytes && a.auditPath == "":
		return config.Errorf("audit-log-max-bytes", "it does nothing without --audit-log")
	case a.anonymous != "":
		if err := auth.CheckName(a.anonymous); err != nil {
			return &config.Error{Setting: "anonymous-role", Problem: err}
		}
	}
	return nil
}

func (a *accessSettings) checkTLS(listeners []Listener) error {
	const lacking = "it does nothing without a TLS listener, such as --kafka-tls-addr"
	switch i := slices.IndexFunc(listeners, func(l Listener) bool { return l.TLS }); {
	case i >= 0 && (a.cert == "" || a.key == ""):
		return config.Errorf(listeners[i].setting, "a TLS listener needs --tls-cert and --tls-key")
	case i >= 0:
	case a.cert != "":
		return config.Errorf("tls-cert", lacking)
	case a.key != "":
		return config.Errorf("tls-key", lacking)
	case a.clientCA != "":
		return config.Errorf("tls-client-ca", lacking)
	}
	return nil
}

// openCertificates loads what the clients' TLS listeners need.
func (n *Node) openCertificates() (err error) {
	a := &n.settings.access
	if !slices.ContainsFunc(n.settings.listeners, func(l Listener) bool { return l.TLS }) {
		return nil
	}
	n.certificates, err = certs.OpenServer(certs.Files{
		Cert: certs.File{Setting: "tls-cert", Path: a.cert},
		Key:  certs.File{Setting: "tls-key", Path: a.key},
		CA:   certs.File{Setting: "tls-client-ca", Path: a.clientCA},
	}, certs.Reports{Logger: n.logger, Metrics: n.metrics})
	if err == nil {
		n.onClose("certificates", n.certificates.Close)
	}
	return err
}

func (n *Node) authSettings() auth.Settings {
	a := &n.settings.access
	return auth.Settings{Enforce: a.enforce, Anonymous: a.anonymous, AdminPassword: a.adminPassword, WholeSubject: a.principal == "subject", Audit: n.audit}
}

// startAuthority gives a node that is no gateway what guards its HTTP port.
func (n *Node) startAuthority(ctx context.Context) error {
	if s := n.settings; s.has(roleGateway) || !s.access.enforce {
		return nil
	}
	authority, err := auth.Open(ctx, auth.Config{Settings: n.authSettings(), Store: n.store, Metrics: n.metrics})
	if err != nil {
		return explainAuth(err)
	}
	n.authority.Store(authority)
	n.onClose("authority", func() error {
		authority.Close()
		return nil
	})
	return nil
}

// httpAuth is nil on a node that will never have an authority.
func (n *Node) httpAuth() func() *auth.Authority {
	if s := n.settings; !s.has(roleGateway) && !s.access.enforce {
		return nil
	}
	return n.authority.Load
}

// explainAuth says what to do about a first superuser that could not be made.
func explainAuth(err error) error {
	switch {
	case errors.Is(err, auth.ErrNoSuperuser):
		return config.Errorf("auth", "%w; for the first start, put a password for %q in the variable %s", auth.ErrNoSuperuser, auth.AdminName, adminPasswordVariable)
	case errors.Is(err, auth.ErrInvalid):
		return fmt.Errorf("%s: %w", adminPasswordVariable, err)
	}
	return err
}
