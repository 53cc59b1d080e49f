package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"sluice/gateway/auth"
	"sluice/metadata"
)

const userPath = ourPath + "/users/{user}"

// The authority decides who manages a user, since that depends on how the user is confined.
func userRoutes() []route {
	type r = request
	return []route{
		fresh("GET", ourPath+"/users", anyPrincipal, (*r).listUsers),
		fresh("GET", userPath, anyPrincipal, (*r).getUser),
		fresh("PUT", userPath, anyPrincipal, (*r).createUser),
		fresh("POST", userPath, anyPrincipal, (*r).updateUser),
		fresh("DELETE", userPath, anyPrincipal, (*r).deleteUser),
		fresh("POST", userPath+"/tokens", anyPrincipal, (*r).createToken),
		fresh("DELETE", userPath+"/tokens", anyPrincipal, (*r).revokeTokens),
		fresh("PUT", ourPath+"/whoami/password", anyPrincipal, (*r).changeOwnPassword),
	}
}

// User is what may be shown of one.
type User struct {
	Name       string           `json:"name"`
	Home       string           `json:"home"`
	ConfinedTo string           `json:"confinedTo,omitempty"` // TENANT or TENANT/NAMESPACE
	Role       auth.Role        `json:"role,omitempty"`
	Mechanisms []auth.Mechanism `json:"mechanisms"` // for which it has a password
	Delegated  bool             `json:"delegated,omitempty"`
}

// UserChange leaves as it is what is nil. An empty text takes the setting away.
type UserChange struct {
	Home       *string    `json:"home,omitempty"`
	ConfinedTo *string    `json:"confinedTo,omitempty"`
	Role       *auth.Role `json:"role,omitempty"`
	Password   *string    `json:"password,omitempty"`
}

// TokenRequest asks for a token. With no lifetime it lasts until it is revoked.
type TokenRequest struct {
	LifetimeSeconds int64 `json:"lifetimeSeconds,omitempty"`
}

// Token is the one reply that holds a secret.
type Token struct {
	Token string `json:"token"`
}

// Bounds writes what a principal is confined to.
func Bounds(within metadata.Namespace) string {
	if within.Name == "" {
		return within.Tenant
	}
	return within.String()
}

func parseHome(text string) (metadata.Namespace, error) {
	tenant, name, _ := strings.Cut(text, "/")
	if tenant == "" || name == "" || strings.Contains(name, "/") {
		return metadata.Namespace{}, invalid("home is %.256q and must be TENANT/NAMESPACE", text)
	}
	return metadata.Namespace{Tenant: tenant, Name: name}, nil
}

// decodeStrictly is for our own bodies, in which a misspelt field must not pass for one
// left out. Its errors quote no value, which may be a secret.
func decodeStrictly(body []byte, into any) error {
	if absent(body) {
		return nil
	}
	if !json.Valid(body) {
		return refuse(http.StatusBadRequest, "the body is not valid JSON")
	}
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refuse(http.StatusBadRequest, "%s has the wrong type, or is out of range", cmp.Or(wrong.Field, "the body"))
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the body is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func showUser(u auth.User) User {
	return User{u.Name, u.Home.String(), Bounds(u.Within), u.Role, list(slices.Sorted(maps.Keys(u.Verifiers))), u.Delegated}
}

func (r *request) listUsers(context.Context) (any, error) {
	users := []User{}
	for _, u := range r.auth.Users(r.principal) {
		users = append(users, showUser(u))
	}
	return users, nil
}

func (r *request) getUser(context.Context) (any, error) {
	u, err := r.auth.User(r.principal, r.path["user"])
	return showUser(u), err
}

func (r *request) createUser(ctx context.Context) (any, error) { return nil, r.editUser(ctx, false) }

func (r *request) updateUser(ctx context.Context) (any, error) {
	// So one that the caller may not see is no different from one that is not there.
	if _, err := r.auth.User(r.principal, r.path["user"]); err != nil {
		return nil, err
	}
	return nil, r.editUser(ctx, true)
}

func (r *request) editUser(ctx context.Context, mustExist bool) error {
	var change UserChange
	if err := decodeStrictly(r.body, &change); err != nil {
		return err
	}
	// To a caller that may not make the user, every answer is the same whether or not its name is taken.
	if err := change.place(new(auth.User)); err != nil {
		return err
	}
	name := r.path["user"]
	err := r.auth.EditUser(ctx, r.principal, name, func(u *auth.User, exists bool) error {
		switch {
		case exists && !mustExist:
			return refuse(http.StatusConflict, "user %q exists", name)
		case !exists && mustExist:
			return fmt.Errorf("user %q %w", name, auth.ErrNotFound)
		}
		if err := change.place(u); err != nil {
			return err
		}
		r.audited = describeChange(*u, change)
		switch {
		case change.Password == nil:
		case *change.Password == "":
			u.Verifiers = nil
		default:
			// Whoever manages the user has this right, and nobody else gets hashing done.
			if err := r.auth.Authorize(r.principal, auth.Alter, auth.Namespace(u.Home)); err != nil {
				return err
			}
			return u.SetPassword(*change.Password)
		}
		return nil
	})
	if stored, shown := r.auth.User(r.principal, name); err == nil && shown == nil { // it may have been confined
		r.audited = describeChange(stored, change)
	}
	if errors.Is(err, auth.ErrDenied) {
		return fmt.Errorf("%w: %q may not manage such a user", auth.ErrDenied, r.principal.Name)
	}
	return err
}

func (c UserChange) place(u *auth.User) (err error) {
	if c.Home != nil {
		u.Home, err = parseHome(*c.Home)
	}
	if c.ConfinedTo != nil {
		u.Within.Tenant, u.Within.Name, _ = strings.Cut(*c.ConfinedTo, "/")
	}
	if c.Role != nil {
		u.Role = *c.Role
	}
	return err
}

func describeChange(u auth.User, change UserChange) []any {
	password := "kept"
	if change.Password != nil {
		if password = "set"; *change.Password == "" {
			password = "none"
		}
	}
	return []any{"home", u.Home.String(), "confinedTo", Bounds(u.Within), "role", u.Role, "password", password}
}

func (r *request) changeOwnPassword(ctx context.Context) (any, error) {
	var change struct {
		Password string `json:"password"`
	}
	if err := decodeStrictly(r.body, &change); err != nil {
		return nil, err
	}
	return nil, r.auth.ChangeOwnPassword(ctx, r.principal, change.Password)
}

func (r *request) deleteUser(ctx context.Context) (any, error) {
	return nil, r.auth.DeleteUser(ctx, r.principal, r.path["user"])
}

func (r *request) createToken(ctx context.Context) (any, error) {
	var asked TokenRequest
	if err := decodeStrictly(r.body, &asked); err != nil {
		return nil, err
	}
	if err := within("lifetimeSeconds", integer(asked.LifetimeSeconds), 0, math.MaxUint32); err != nil {
		return nil, err
	}
	r.audited = []any{"lifetimeSeconds", asked.LifetimeSeconds}
	token, err := r.auth.CreateToken(ctx, r.principal, r.path["user"], time.Duration(asked.LifetimeSeconds)*time.Second)
	return Token{token}, err
}

func (r *request) revokeTokens(ctx context.Context) (any, error) {
	return nil, r.auth.RevokeTokens(ctx, r.principal, r.path["user"])
}
