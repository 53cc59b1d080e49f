package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// ErrSettings refuses settings that could reach no cluster.
var ErrSettings = errors.New("invalid settings for the source")

// Settings say how to reach a source. They hold secrets, and name no file.
type Settings struct {
	Seeds []string `json:"seeds"`
	TLS   *TLS     `json:"tls,omitempty"`
	SASL  *SASL    `json:"sasl,omitempty"`
}

// TLS is in PEM. With no CA, the system's are trusted.
type TLS struct {
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
	// AnyHost checks a broker's chain, but not that its certificate names it.
	AnyHost bool `json:"anyHost,omitempty"`
}

// SASL is a login.
type SASL struct {
	Mechanism string `json:"mechanism"`
	User      string `json:"user,omitempty"`
	Password  string `json:"password,omitempty"`
}

// Check refuses settings that could reach no cluster. Its errors quote no secret.
func (s Settings) Check() error {
	_, err := s.options()
	return err
}

// isAddress allows a host with no port, which is then Kafka's usual one.
func isAddress(seed string) bool {
	u, err := url.Parse("//" + seed)
	if err != nil || u.Host != seed || u.Hostname() == "" || strings.ContainsAny(seed, ",;\"'") {
		return false
	}
	if strings.Contains(u.Hostname(), ":") && seed[0] != '[' {
		return false
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port > 0 || u.Port() == "" && !strings.HasSuffix(seed, ":")
}

func (s Settings) options() ([]kgo.Opt, error) {
	if len(s.Seeds) == 0 {
		return nil, fmt.Errorf("%w: they name no broker", ErrSettings)
	}
	for i, seed := range s.Seeds {
		if !isAddress(seed) { // and so may be a URL with a password
			return nil, fmt.Errorf("%w: address %d of %d is not HOST:PORT", ErrSettings, i+1, len(s.Seeds))
		}
	}
	opts := []kgo.Opt{kgo.SeedBrokers(s.Seeds...)}
	if s.TLS != nil {
		config, err := s.TLS.config()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrSettings, err)
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if s.SASL == nil {
		return opts, nil
	}
	switch login := (scram.Auth{User: s.SASL.User, Pass: s.SASL.Password}); s.SASL.Mechanism {
	case "PLAIN":
		return append(opts, kgo.SASL(plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism())), nil
	case "SCRAM-SHA-256":
		return append(opts, kgo.SASL(login.AsSha256Mechanism())), nil
	case "SCRAM-SHA-512":
		return append(opts, kgo.SASL(login.AsSha512Mechanism())), nil
	default:
		return nil, fmt.Errorf("%w: the SASL mechanism %.64q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", ErrSettings, s.SASL.Mechanism)
	}
}

func (t *TLS) config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, errors.New("the trusted certificates are not PEM")
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
		if err != nil {
			return nil, fmt.Errorf("the client's certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if config.InsecureSkipVerify = t.AnyHost; t.AnyHost {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return config, nil
}
