package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"sluice/gateway/auth"
	"sluice/gateway/schema"
	"sluice/internal/turns"
	"sluice/metadata"
)

// code is an error_code. Its first three digits are the HTTP status.
type code int

const (
	codeBadRequest        code = 400
	codeUnauthenticated   code = 40101
	codeDenied            code = 40301
	codeNoNamespace       code = 404
	codeNoSubject         code = 40401
	codeNoVersion         code = 40402
	codeNoSchema          code = 40403
	codeSubjectDeleted    code = 40404
	codeSubjectNotDeleted code = 40405
	codeVersionDeleted    code = 40406
	codeVersionNotDeleted code = 40407
	codeNoConfig          code = 40408
	codeNoMode            code = 40409
	codeIncompatible      code = 409 // not the later 40901, which clients do not know
	codeLargeBody         code = 413
	codeInvalidSchema     code = 42201
	codeInvalidVersion    code = 42202
	codeInvalidLevel      code = 42203
	codeInvalidMode       code = 42204
	codeNotPermitted      code = 42205
	codeReferenced        code = 42206
	codeInvalidSubject    code = 42208
	codeLargeSchema       code = 42209
	codeBusy              code = 429
	codeStore             code = 50001
	codeTimeout           code = 50002
	codeUnavailable       code = 503
)

func (c code) status() int {
	if c >= 1000 {
		c /= 100
	}
	return int(c)
}

// refusal is an error of this package's own, which knows its code.
type refusal struct {
	code   code
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(c code, format string, args ...any) error {
	return &refusal{c, fmt.Sprintf(format, args...)}
}

const contexts = "contexts, but for the default one; each namespace is a registry of its own"

// lacks refuses a feature of Confluent's by its name.
func lacks(feature string) error {
	return refuse(codeNotPermitted, "Sluice does not have %s", feature)
}

func bodyError(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(codeLargeBody, "the body is larger than %d bytes", maxBodyBytes)
	}
	return refuse(codeBadRequest, "reading the body: %v", err)
}

func is(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// codeOf maps every error to the code by which clients tell what happened.
func codeOf(err error) code {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	for _, row := range []struct {
		kind error
		code code
	}{
		{auth.ErrUnauthenticated, codeUnauthenticated},
		{auth.ErrDenied, codeDenied},
		{auth.ErrUnavailable, codeUnavailable},
		{metadata.ErrNoNamespace, codeNoNamespace},
		{schema.ErrInvalid, codeInvalidSchema},
		{schema.ErrInvalidSubject, codeInvalidSubject},
		{schema.ErrNoSubject, codeNoSubject},
		{schema.ErrNoVersion, codeNoVersion},
		{schema.ErrNoSchema, codeNoSchema},
		{schema.ErrDeleted, codeSubjectDeleted},
		{schema.ErrNotDeleted, codeSubjectNotDeleted},
		{schema.ErrIncompatible, codeIncompatible},
		{schema.ErrReferenced, codeReferenced},
		{schema.ErrNotPermitted, codeNotPermitted},
		{schema.ErrLimit, codeNotPermitted},
		{turns.ErrBusy, codeBusy},
		{context.DeadlineExceeded, codeTimeout},
		{context.Canceled, codeTimeout},
	} {
		if errors.Is(err, row.kind) {
			return row.code
		}
	}
	return codeStore
}

// messageOf opens with the words by which some applications, which read no code, know an error.
func messageOf(err error) string {
	for ours, known := range map[error]string{
		schema.ErrNoSubject:    "Subject not found",
		schema.ErrNoVersion:    "Version not found",
		schema.ErrNoSchema:     "Schema not found",
		schema.ErrInvalid:      "Invalid schema",
		schema.ErrIncompatible: "Schema being registered is incompatible with an earlier schema",
	} {
		if rest, found := strings.CutPrefix(err.Error(), ours.Error()); found {
			return known + rest
		}
	}
	return err.Error()
}

// Refuse answers, in the form that the registry's clients read, a request that does not reach the handler.
func Refuse(w http.ResponseWriter, status int, message string) {
	c := code(status)
	switch status {
	case http.StatusUnauthorized:
		c = codeUnauthenticated
	case http.StatusForbidden:
		c = codeDenied
	}
	writeError(w, c, message)
}

func writeError(w http.ResponseWriter, c code, message string) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(c.status())
	_ = json.NewEncoder(w).Encode(map[string]any{"error_code": c, "message": message}) // the client has gone
}
