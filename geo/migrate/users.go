package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"sluice/gateway/auth"
	"sluice/metadata"
)

const (
	// UsersInRequest bounds the passwords that one Start hashes.
	UsersInRequest   = 250
	maxPasswordBytes = 1024
)

// User is one of the source's, as a file has it.
type User struct {
	Name        string                        `json:"name"`
	Credentials map[auth.Mechanism]Credential `json:"credentials,omitempty"`
}

// Credential is a password, to which a salt and iterations may be added, or else a whole verifier.
type Credential struct {
	Password   string `json:"password,omitempty"`
	Salt       []byte `json:"salt,omitempty"`
	Iterations int    `json:"iterations,omitempty"`
	StoredKey  []byte `json:"storedKey,omitempty"`
	ServerKey  []byte `json:"serverKey,omitempty"`
}

func (c Credential) keys() auth.Verifier {
	return auth.Verifier{Salt: c.Salt, Iterations: c.Iterations, StoredKey: c.StoredKey, ServerKey: c.ServerKey}
}

// check hashes nothing.
func (c Credential) check(m auth.Mechanism) error {
	size := map[auth.Mechanism]int{auth.SCRAMSHA256: 32, auth.SCRAMSHA512: 64}[m]
	switch {
	case size == 0:
		return fmt.Errorf("a mechanism is %s or %s", auth.SCRAMSHA256, auth.SCRAMSHA512)
	case c.Password == "" && len(c.StoredKey) == 0:
		return errors.New("it has no password, salted password or stored key")
	case c.Password == "":
		return c.keys().Check(m)
	case len(c.Password) > maxPasswordBytes || len(c.StoredKey)+len(c.ServerKey) > 0:
		return fmt.Errorf("a password has up to %d bytes, and comes without keys", maxPasswordBytes)
	}
	c = c.salted()
	c.StoredKey, c.ServerKey = make([]byte, size), make([]byte, size)
	return c.keys().Check(m)
}

func (c Credential) salted() Credential {
	if c.Iterations = cmp.Or(c.Iterations, auth.MinIterations); len(c.Salt) == 0 {
		c.Salt = []byte(rand.Text())
	}
	return c
}

func (c Credential) verifier(m auth.Mechanism) (auth.Verifier, error) {
	if c.Password == "" {
		return c.keys(), nil
	}
	c = c.salted()
	return auth.Derive(m, c.Password, c.Salt, c.Iterations)
}

// isIn reports whether a user already has the credential.
func (c Credential) isIn(u *auth.User, m auth.Mechanism) bool {
	have, found := u.Verifiers[m]
	if !found {
		return false
	}
	c.Salt, c.Iterations = have.Salt, have.Iterations
	v, err := c.verifier(m)
	return err == nil && bytes.Equal(v.StoredKey, have.StoredKey)
}

// inTheWay says why a user that is here can never be the source's of that name.
func inTheWay(u auth.User, ns metadata.Namespace) string {
	switch {
	case u.Role != "":
		return fmt.Sprintf("a %s here has that name", u.Role)
	case u.Home != ns:
		return fmt.Sprintf("a user of namespace %s has that name", u.Home)
	}
	return ""
}

// makeUser fails with ErrConflict for one that is here and may not be replaced. A trial changes nothing.
func (s *Service) makeUser(ctx context.Context, ns metadata.Namespace, r Request, from User, trial bool) error {
	err := s.cfg.Gateway.Auth().EditUser(ctx, r.By, from.Name, func(u *auth.User, exists bool) (err error) {
		same := exists
		for m, c := range from.Credentials {
			same = same && c.isIn(u, m)
		}
		switch why := inTheWay(*u, ns); {
		case exists && why != "":
			return fmt.Errorf("%w: user %q: %s; take it out of the file", ErrConflict, from.Name, why)
		case exists && !same && !r.ReplaceUsers:
			return fmt.Errorf("%w: user %q is here with other credentials; take it out of the file, or give --replace-users", ErrConflict, from.Name)
		case same || trial:
			return errUnchanged
		case !exists:
			u.Home, u.Within = ns, ns
		}
		clear(u.Verifiers) // or the old password would live on under the other mechanism
		for m, c := range from.Credentials {
			if u.Verifiers[m], err = c.verifier(m); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// checkUsers finds, before anything is changed, what would stop a request's users from being made.
func (s *Service) checkUsers(ctx context.Context, ns metadata.Namespace, r Request) error {
	if len(r.Users) > UsersInRequest || len(r.Users) > 0 && r.By == nil {
		return fmt.Errorf("%w: a request may have %d users, and says who makes them", ErrInvalid, UsersInRequest)
	}
	seen := map[string]bool{}
	for _, u := range r.Users {
		err := auth.CheckName(u.Name)
		for m, c := range u.Credentials {
			err = cmp.Or(err, c.check(m))
		}
		if err == nil && (len(u.Credentials) == 0 || seen[u.Name]) {
			err = errors.New("it has no credentials, or is given twice")
		}
		if seen[u.Name] = true; err != nil {
			return fmt.Errorf("%w: user %.64q: %w", ErrInvalid, u.Name, err)
		}
	}
	var mu sync.Mutex
	refused := map[string]error{}
	err := each(r.Users, func(u User) error {
		err := s.makeUser(ctx, ns, r, u, true)
		if !errors.Is(err, ErrConflict) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		refused[u.Name] = err
		return nil
	})
	switch names := slices.Sorted(maps.Keys(refused)); {
	case err != nil || len(names) == 0:
		return err
	case len(names) == 1:
		return refused[names[0]]
	default:
		return fmt.Errorf("%w (also refused: %.1024s)", refused[names[0]], strings.Join(names[1:], ", "))
	}
}

// standing says what is wrong with each of the source's users, given the names in a file that is yet to be loaded.
func (s *Service) standing(ns metadata.Namespace, names []string, filed map[string]bool, login string) (o outcome) {
	o.count = len(names)
	for _, name := range names {
		u, found := s.cfg.Gateway.Auth().Lookup(name)
		switch why, about := inTheWay(u, ns), "user "+name; {
		case found && why != "":
			o.left.add(u.Role == "", about, why, "leave it out of the file; its clients log in here with that user's password, or under a new name")
		case found && len(u.Verifiers) > 0 && filed[name]:
			o.left.add(false, about, "it is here already", "if the file has another password, `start` needs --replace-users")
		case found && len(u.Verifiers) > 0, filed[name]:
		case name == login || !s.cfg.Gateway.Auth().Enforced():
			o.left.add(false, about, "it has no password here", "if a client is to log in as it, give it in a file with --users")
		default:
			o.apart.add(true, about, "it has no password here, and Kafka does not export one", "give it in a file with --users")
		}
	}
	return o
}

func loginOf(r Request) string {
	if r.Source.SASL == nil {
		return ""
	}
	return r.Source.SASL.User
}

func (l *link) compareUsers(ctx context.Context) outcome {
	names, err := l.source.Users(ctx)
	if err = cmp.Or(err, l.cfg.Gateway.Auth().Sync(ctx)); err != nil {
		return outcome{err: err}
	}
	return l.standing(l.ns, names, nil, loginOf(Request{Source: l.settings}))
}
