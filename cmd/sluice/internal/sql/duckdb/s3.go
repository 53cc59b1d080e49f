package duckdb

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

const s3Scheme = "s3://"

// The variables that carry the credentials to DuckDB.
const (
	keyVariable    = "SLUICE_SQL_S3_KEY_ID"
	secretVariable = "SLUICE_SQL_S3_SECRET"
	tokenVariable  = "SLUICE_SQL_S3_SESSION_TOKEN"
)

// s3Access is what the AWS SDK makes of its settings. By itself, DuckDB knows few of them.
type s3Access struct {
	credentials aws.Credentials
	region      string
	endpoint    *url.URL // nil for Amazon's
	caFile      string
}

// resolveS3 follows the settings as a gateway does.
func resolveS3(ctx context.Context) (s3Access, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultsMode(aws.DefaultsModeLegacy), config.WithLogger(logging.Nop{}))
	if err != nil {
		return s3Access{}, err
	}
	a := s3Access{region: cmp.Or(settings.Region, "us-east-1"), caFile: os.Getenv("AWS_CA_BUNDLE")}
	if endpoint := s3.NewFromConfig(settings).Options().BaseEndpoint; endpoint != nil {
		if a.endpoint, err = url.Parse(*endpoint); err != nil || a.endpoint.Host == "" {
			return a, fmt.Errorf("the endpoint %q is not a URL such as https://HOST:PORT", *endpoint)
		}
	}
	a.credentials, err = settings.Credentials.Retrieve(ctx)
	return a, err
}

func (a s3Access) environ() []string {
	c := a.credentials
	return []string{keyVariable + "=" + c.AccessKeyID, secretVariable + "=" + c.SecretAccessKey, tokenVariable + "=" + c.SessionToken}
}

// statements let DuckDB read under scopes. LOAD downloads nothing: if httpfs is missing,
// it says how to install it. The compatibility mode makes *, ? and [ ordinary in a key.
func (a s3Access) statements(scopes []string) string {
	text := "LOAD httpfs;\n"
	if a.caFile != "" {
		text += "SET ca_cert_file = " + literal(a.caFile) + ";\nSET enable_server_cert_verification = true;\n"
	}
	text += fmt.Sprintf("CREATE TEMPORARY SECRET sluice (TYPE s3, KEY_ID getenv('%s'), SECRET getenv('%s'), SESSION_TOKEN getenv('%s'), REGION %s",
		keyVariable, secretVariable, tokenVariable, literal(a.region))
	if e := a.endpoint; e != nil {
		text += fmt.Sprintf(", ENDPOINT %s, USE_SSL %t, URL_STYLE 'path'", literal(e.Host+strings.TrimSuffix(e.Path, "/")), e.Scheme != "http")
	}
	return text + ", URL_COMPATIBILITY_MODE true, SCOPE [" + list(scopes, literal) + "]);\n"
}
