package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
)

const (
	// RegistryLanes is how many requests a registry is sent at once by one reader.
	RegistryLanes = 8

	maxReplyBytes = 8 << 20
	maxURLBytes   = 1024
	maxListed     = 100_000
	// shortList is below any registry's limit on a page, so a shorter list of subjects is whole.
	shortList    = 1000
	replyTimeout = 10 * time.Second
)

var (
	// ErrAbsent is a registry's own word that it lacks something. Any other 404 may be a proxy's.
	ErrAbsent = errors.New("the registry has no such thing")
	// ErrRefused is for a request that it is of no use to repeat.
	ErrRefused = errors.New("the registry's answer is of no use")
)

// Registry says how to reach a schema registry with Confluent's API. It holds secrets.
type Registry struct {
	URL      string `json:"url"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"`
	// CA is in PEM. Without it the system's are trusted.
	CA string `json:"ca,omitempty"`
}

// Check refuses settings that could reach no registry. Its errors quote no secret.
func (r Registry) Check() error {
	_, err := r.Open()
	return err
}

// Schemas is a client of a registry. Any number of goroutines may use it.
type Schemas struct {
	settings Registry
	client   *http.Client
}

// Open connects only once there is a request.
func (r Registry) Open() (*Schemas, error) {
	u, err := url.Parse(r.URL)
	var why string
	switch {
	case err != nil || len(r.URL) > maxURLBytes || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(r.URL, "?#,"):
		why = "address is not one URL of the form http[s]://HOST[:PORT][/PATH]"
	case u.User != nil:
		why = "URL has a login in it, which is to be given apart"
	case r.Token != "" && r.User+r.Password != "":
		why = "login is a user with a password, or a token, and not both"
	case strings.ContainsFunc(r.Token, unicode.IsControl):
		why = "token has a control character"
	case r.CA != "" && u.Scheme != "https":
		why = "URL is not https, so its certificates would do nothing"
	}
	if why != "" {
		return nil, fmt.Errorf("%w: the registry's %s", ErrSettings, why)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if r.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(r.CA)) {
			return nil, fmt.Errorf("%w: the registry's trusted certificates are not PEM", ErrSettings)
		}
	}
	return &Schemas{r, &http.Client{
		Timeout:   replyTimeout,
		Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: RegistryLanes, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != u.Scheme || next.URL.Host != u.Host || len(via) > 3 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}}, nil
}

// Close drops the connections that are idle.
func (s *Schemas) Close() { s.client.CloseIdleConnections() }

func (s *Schemas) get(ctx context.Context, path string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(s.settings.URL, "/")+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if s.settings.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.settings.Token)
	} else if s.settings.User != "" {
		req.SetBasicAuth(s.settings.User, s.settings.Password)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return fmt.Errorf("cannot reach the source's registry: %w", err)
	}
	defer func() { _ = resp.Body.Close() }() // it was only read
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	if err != nil {
		return fmt.Errorf("reading %.600s from the source's registry: %w", path, err)
	}
	return decodeReply(path, resp.StatusCode, body, into)
}

// decodeReply quotes nothing of a body, which may be from something that is no registry.
func decodeReply(path string, status int, body []byte, into any) error {
	var failure struct {
		Code int `json:"error_code"`
	}
	switch {
	case len(body) > maxReplyBytes:
		return fmt.Errorf("%w: %.600s is over %d bytes", ErrRefused, path, maxReplyBytes)
	case status == http.StatusOK && (json.Unmarshal(body, into) != nil || strings.TrimSpace(string(body)) == "null"):
		return fmt.Errorf("%w: %.600s is not the JSON of Confluent's API", ErrRefused, path)
	case status == http.StatusOK:
		return nil
	case status == http.StatusNotFound && json.Unmarshal(body, &failure) == nil && failure.Code/100 == status:
		return fmt.Errorf("%w: %.600s", ErrAbsent, path)
	case status/100 == 3:
		return fmt.Errorf("%w: %.600s is redirected, which is followed only within one host", ErrRefused, path)
	case status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout:
		return fmt.Errorf("%w: %.600s gets %d %s", ErrRefused, path, status, http.StatusText(status))
	}
	return fmt.Errorf("the source's registry answers %.600s with %d %s", path, status, http.StatusText(status))
}

// Subjects lists them in order, the deleted ones too.
func (s *Schemas) Subjects(ctx context.Context) (all []string, err error) {
	for path := "/subjects?deleted=true"; ; path = fmt.Sprint("/subjects?deleted=true&offset=", len(all)) {
		var page []string
		if err := s.get(ctx, path, &page); err != nil {
			return nil, err
		}
		before := len(all)
		switch all = slices.Compact(slices.Sorted(slices.Values(append(all, page...)))); {
		case len(all) > maxListed:
			return nil, fmt.Errorf("%w: it has over %d subjects", ErrRefused, maxListed)
		case len(page) < shortList || len(all) == before: // some registries ignore the offset
			return all, nil
		}
	}
}

// Versions lists a subject's in order, and none if there is no such subject.
func (s *Schemas) Versions(ctx context.Context, subject string, deleted bool) (numbers []int32, err error) {
	err = s.get(ctx, fmt.Sprintf("/subjects/%s/versions?deleted=%t", segment(subject), deleted), &numbers)
	switch slices.Sort(numbers); {
	case errors.Is(err, ErrAbsent):
		return nil, nil
	case err == nil && len(numbers) > maxListed:
		return nil, fmt.Errorf("%w: it has over %d versions", ErrRefused, maxListed)
	}
	return numbers, err
}

// segment also escapes the dots, by which a name could climb out of its path.
func segment(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}

// Schema is a version of a subject.
type Schema struct {
	ID         schema.ID          `json:"id"`
	Kind       lang.Kind          `json:"schemaType"`
	Text       string             `json:"schema"`
	References []schema.Reference `json:"references"`
	// These are Confluent's data contracts.
	Metadata map[string]json.RawMessage `json:"metadata"`
	Rules    map[string]json.RawMessage `json:"ruleSet"`
}

// Version returns one. Unless deleted is set, a deleted one is ErrAbsent.
func (s *Schemas) Version(ctx context.Context, subject string, number int32, deleted bool) (Schema, error) {
	var found Schema
	err := s.get(ctx, fmt.Sprintf("/subjects/%s/versions/%d?deleted=%t", segment(subject), number, deleted), &found)
	if found.Kind == "" {
		found.Kind = lang.Avro
	}
	return found, err
}

// Users lists the subjects that have an id.
func (s *Schemas) Users(ctx context.Context, id schema.ID) (subjects []string, err error) {
	var uses []struct{ Subject string }
	if err := s.get(ctx, fmt.Sprintf("/schemas/ids/%d/versions?deleted=true", id), &uses); err != nil && !errors.Is(err, ErrAbsent) {
		return nil, err
	}
	for _, use := range uses {
		subjects = append(subjects, use.Subject)
	}
	return slices.Compact(slices.Sorted(slices.Values(subjects))), nil
}

// Config is the settings of a registry, or those that a subject has of its own.
type Config struct {
	Level     schema.Level `json:"compatibilityLevel"`
	Normalize *bool        `json:"normalize"`
	Alias     string       `json:"alias"`
	Group     string       `json:"compatibilityGroup"`
}

// Config returns a subject's or, with none, the registry's.
func (s *Schemas) Config(ctx context.Context, subject string) (c Config, err error) {
	if subject == "" {
		err = s.get(ctx, "/config", &c)
	} else if err = s.get(ctx, "/config/"+segment(subject), &c); errors.Is(err, ErrAbsent) {
		err = nil
	}
	return c, err
}
