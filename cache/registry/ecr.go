package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/proc"
)

// ecrAPI calls AWS with the credentials of its default chain. The SDK finds those and signs. Its client for ECR is
// not linked, since that alone adds a tenth to the start of every command.
type ecrAPI struct {
	host     *host
	once     sync.Once
	settings aws.Config
	account  string
	endpoint string
	err      error
}

// ecrRequest has the fields of the three calls that imgkey makes.
type ecrRequest struct {
	Account    string       `json:"registryId,omitempty"`
	Repository string       `json:"repositoryName,omitempty"`
	Images     []ecrImageID `json:"imageIds,omitempty"`
}

type ecrImageID struct {
	Digest string `json:"imageDigest"`
}

// ecrAnswer has the fields of their answers, and of an error.
type ecrAnswer struct {
	AuthorizationData []struct{ AuthorizationToken []byte }
	Failures          []struct{ FailureCode, FailureReason string }
	Type              string `json:"__type"`
	Message           string
}

func (e *ecrAPI) configure(ctx context.Context) {
	var options []func(*config.LoadOptions) error
	name, service, domain := e.host.registry.RegistryStr(), "api.ecr", "amazonaws.com"
	if parts := ecrHost().FindStringSubmatch(name); parts != nil {
		e.account, options = parts[1], append(options, config.WithRegion(parts[2]))
	}
	if e.settings, e.err = config.LoadDefaultConfig(ctx, options...); e.err == nil && e.settings.Region == "" {
		e.err = errors.New("no AWS region is set: set AWS_REGION")
	}
	if strings.Contains(name, "ecr-fips") || os.Getenv("AWS_USE_FIPS_ENDPOINT") == "true" {
		service = "ecr-fips"
	}
	if strings.HasPrefix(e.settings.Region, "cn-") {
		domain += ".cn"
	} else if strings.HasSuffix(name, ".on.aws") || os.Getenv("AWS_USE_DUALSTACK_ENDPOINT") == "true" {
		service, domain = strings.TrimPrefix(service, "api."), "api.aws"
	}
	e.endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_ECR"), aws.ToString(e.settings.BaseEndpoint), "https://"+service+"."+e.settings.Region+"."+domain)
}

// call tries again when AWS throttles or fails.
func (e *ecrAPI) call(ctx context.Context, operation string, request ecrRequest) (ecrAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*max(e.host.transport.timeout, DefaultTimeout))
	defer cancel()
	if e.once.Do(func() { e.configure(ctx) }); e.err != nil {
		return ecrAnswer{}, e.err
	}
	credentials, err := e.settings.Credentials.Retrieve(ctx)
	if err != nil {
		return ecrAnswer{}, fmt.Errorf("finding AWS credentials: %w", err)
	}
	if request.Repository != "" {
		request.Account = e.account
	}
	for attempt := 1; ; attempt++ {
		answer, status, err := e.send(ctx, credentials, operation, request)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("ECR's %s: %s: %s", operation, cmp.Or(answer.Type, http.StatusText(status)), answer.Message)
		}
		passing := status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError || strings.Contains(answer.Type, "Throttl")
		if err == nil || !passing || attempt == attempts || proc.Sleep(ctx, 100*time.Millisecond<<attempt) != nil {
			return answer, err
		}
	}
}

func (e *ecrAPI) send(ctx context.Context, credentials aws.Credentials, operation string, request ecrRequest) (answer ecrAnswer, status int, err error) {
	body, _ := json.Marshal(request) // It holds only strings.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, bytes.NewReader(body))
	if err != nil {
		return answer, 0, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921."+operation)
	if err := signer.NewSigner().SignHTTP(ctx, credentials, req, cache.Hash(body).Hex, "ecr", e.settings.Region, time.Now()); err != nil {
		return answer, 0, err
	}
	resp, err := cmp.Or[aws.HTTPClient](e.settings.HTTPClient, http.DefaultClient).Do(req)
	if err != nil {
		return answer, 0, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, cache.MaxDocument)).Decode(&answer); err != nil && resp.StatusCode == http.StatusOK {
		return answer, 0, fmt.Errorf("reading ECR's answer to %s: %w", operation, err)
	}
	return answer, resp.StatusCode, nil
}

func (e *ecrAPI) login(ctx context.Context) (*authn.AuthConfig, error) {
	answer, err := e.call(ctx, "GetAuthorizationToken", ecrRequest{})
	if err != nil || len(answer.AuthorizationData) == 0 {
		return nil, cmp.Or(err, errors.New("ECR returned no token"))
	}
	user, password, _ := strings.Cut(string(answer.AuthorizationData[0].AuthorizationToken), ":")
	return &authn.AuthConfig{Username: user, Password: password}, nil
}

func (e *ecrAPI) createRepository(ctx context.Context, name string) error {
	answer, err := e.call(ctx, "CreateRepository", ecrRequest{Repository: name})
	if strings.HasSuffix(answer.Type, "RepositoryAlreadyExistsException") {
		return nil
	}
	return err
}

func (e *ecrAPI) deleteImage(ctx context.Context, repository string, digest v1.Hash) error {
	answer, err := e.call(ctx, "BatchDeleteImage", ecrRequest{Repository: repository, Images: []ecrImageID{{digest.String()}}})
	for _, failure := range answer.Failures {
		if failure.FailureCode != "ImageNotFound" {
			return fmt.Errorf("%s: %s", failure.FailureCode, failure.FailureReason)
		}
	}
	return err
}

// ECRLogin returns a user and password for the user's own registry, for `docker login`, if that is an ECR.
func (c *Client) ECRLogin(ctx context.Context) (*authn.AuthConfig, error) {
	_, h, err := c.repository(c.options.Host + "/any")
	if err != nil || h.api != ECR {
		return nil, err
	}
	return h.ecr.login(ctx)
}
