package source

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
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

// SASL is a login. For OAUTHBEARER, the user and the password are a client's id and secret at TokenURL.
type SASL struct {
	Mechanism string `json:"mechanism"`
	User      string `json:"user,omitempty"`
	Password  string `json:"password,omitempty"`

	TokenURL   string            `json:"tokenUrl,omitempty"`
	Scope      string            `json:"scope,omitempty"`
	Extensions map[string]string `json:"extensions,omitempty"`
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
		dial, err := s.TLS.dialer()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrSettings, err)
		}
		opts = append(opts, kgo.Dialer(dial))
	}
	if s.SASL == nil {
		return opts, nil
	}
	if err := s.SASL.Check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	switch login := (scram.Auth{User: s.SASL.User, Pass: s.SASL.Password}); s.SASL.Mechanism {
	case "PLAIN":
		return append(opts, kgo.SASL(plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism())), nil
	case "SCRAM-SHA-256":
		return append(opts, kgo.SASL(login.AsSha256Mechanism())), nil
	case "SCRAM-SHA-512":
		return append(opts, kgo.SASL(login.AsSha512Mechanism())), nil
	default:
		return append(opts, kgo.SASL(oauth.Oauth(newTokens(*s.SASL, s.TLS).auth))), nil
	}
}

// Check refuses a login that is incomplete, or has what its mechanism would not use.
func (s *SASL) Check() error {
	endpoint, err := url.Parse(s.TokenURL)
	switch bearer := s.Mechanism == "OAUTHBEARER"; {
	case !bearer && !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, s.Mechanism):
		return fmt.Errorf("the SASL mechanism %.64q is not PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", s.Mechanism)
	case s.User == "" || s.Password == "":
		return errors.New("the login needs a user and a password")
	case !bearer && (s.TokenURL != "" || s.Scope != "" || len(s.Extensions) > 0):
		return errors.New("a token endpoint, a scope and extensions are only for OAUTHBEARER")
	case bearer && (err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http"):
		return errors.New("the token endpoint is not an https:// or http:// URL")
	}
	return nil
}
