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
	"regexp"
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

const (
	// ecrTimeoutFactor multiplies the timeout to give the deadline of a call, with its retries and the search for
	// AWS credentials.
	ecrTimeoutFactor = 6
	// ecrFirstBackoff is the wait after a call's first attempt. It doubles after each further one.
	ecrFirstBackoff = 200 * time.Millisecond
)

// ecrHostPattern captures an ECR registry's account and region.
var ecrHostPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)
})

// ECRLogin returns a user and password for `docker login` to the user's own registry, or nil if that is no ECR.
func (c *Client) ECRLogin(ctx context.Context) (*authn.AuthConfig, error) {
	h, err := c.ownHost()
	if err != nil {
		return nil, err
	}
	if h.api != ECR {
		return nil, nil
	}
	return h.ecr.login(ctx)
}

// ecrAPI calls ECR with the credentials of AWS's default chain. The SDK finds those and signs the requests.
// Its ECR client is not linked, because that alone adds a tenth to the start of every command.
type ecrAPI struct {
	host *host

	configureOnce sync.Once
	configureErr  error
	config        aws.Config
	account       string // empty if the registry's name does not have it
	endpoint      string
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

// ecrResponse has the fields of their responses.
type ecrResponse struct {
	AuthorizationData []struct{ AuthorizationToken []byte }
	Failures          []struct{ FailureCode, FailureReason string }

	// An error has these.
	Type    string `json:"__type"`
	Message string
}

// ecrError is a call that ECR has refused.
type ecrError struct {
	operation string
	status    int
	kind      string // such as ThrottlingException
	message   string
}

func (e ecrError) Error() string {
	return fmt.Sprintf("ECR's %s: %s: %s", e.operation, cmp.Or(e.kind, http.StatusText(e.status)), e.message)
}

func (e ecrError) isTransient() bool {
	throttled := e.status == http.StatusTooManyRequests || strings.Contains(e.kind, "Throttl")
	return throttled || e.status >= http.StatusInternalServerError
}

func (e *ecrAPI) login(ctx context.Context) (*authn.AuthConfig, error) {
	resp, err := e.call(ctx, "GetAuthorizationToken", ecrRequest{})
	if err != nil {
		return nil, err
	}
	if len(resp.AuthorizationData) == 0 {
		return nil, errors.New("ECR returned no token")
	}
	user, password, _ := strings.Cut(string(resp.AuthorizationData[0].AuthorizationToken), ":")
	return &authn.AuthConfig{Username: user, Password: password}, nil
}

func (e *ecrAPI) createRepository(ctx context.Context, repository string) error {
	_, err := e.call(ctx, "CreateRepository", ecrRequest{Repository: repository})
	refusal, _ := errors.AsType[ecrError](err)
	if strings.HasSuffix(refusal.kind, "RepositoryAlreadyExistsException") {
		return nil
	}
	return err
}

func (e *ecrAPI) deleteImage(ctx context.Context, repository string, digest v1.Hash) error {
	resp, err := e.call(ctx, "BatchDeleteImage", ecrRequest{
		Repository: repository,
		Images:     []ecrImageID{{Digest: digest.String()}},
	})
	if err != nil {
		return err
	}
	for _, failure := range resp.Failures {
		if failure.FailureCode != "ImageNotFound" {
			return fmt.Errorf("%s: %s", failure.FailureCode, failure.FailureReason)
		}
	}
	return nil
}

// call runs an operation, and tries again when AWS throttles it or fails.
func (e *ecrAPI) call(ctx context.Context, operation string, input ecrRequest) (ecrResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, ecrTimeoutFactor*max(e.host.guard.timeout, DefaultTimeout))
	defer cancel()

	e.configureOnce.Do(func() { e.configureErr = e.configure(ctx) })
	if e.configureErr != nil {
		return ecrResponse{}, e.configureErr
	}
	credentials, err := e.config.Credentials.Retrieve(ctx)
	if err != nil {
		return ecrResponse{}, fmt.Errorf("finding AWS credentials: %w", err)
	}
	if input.Repository != "" {
		input.Account = e.account
	}
	body, err := json.Marshal(input)
	if err != nil {
		return ecrResponse{}, err
	}

	backoff := ecrFirstBackoff
	for attempt := 1; ; attempt++ {
		resp, err := e.send(ctx, credentials, operation, body)
		if err == nil {
			return resp, nil
		}
		if refusal, ok := errors.AsType[ecrError](err); ok && !refusal.isTransient() {
			return ecrResponse{}, err
		}
		if attempt == maxAttempts {
			return ecrResponse{}, err
		}
		if proc.Sleep(ctx, backoff) != nil {
			return ecrResponse{}, err // This says more than that the time is up.
		}
		backoff *= 2
	}
}

// send makes one attempt at an operation.
func (e *ecrAPI) send(ctx context.Context, creds aws.Credentials, operation string, body []byte) (ecrResponse, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, bytes.NewReader(body))
	if err != nil {
		return ecrResponse{}, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921."+operation)
	err = signer.NewSigner().SignHTTP(ctx, creds, req, cache.Hash(body).Hex, "ecr", e.config.Region, time.Now())
	if err != nil {
		return ecrResponse{}, err
	}

	resp, err := e.config.HTTPClient.Do(req)
	if err != nil {
		return ecrResponse{}, err
	}
	defer resp.Body.Close()
	return parseECRResponse(operation, resp)
}

func parseECRResponse(operation string, resp *http.Response) (ecrResponse, error) {
	var body ecrResponse
	err := json.NewDecoder(io.LimitReader(resp.Body, cache.MaxDocument)).Decode(&body)
	if resp.StatusCode != http.StatusOK {
		// A refusal need not be JSON.
		return ecrResponse{}, ecrError{
			operation: operation,
			status:    resp.StatusCode,
			kind:      body.Type,
			message:   body.Message,
		}
	}
	if err != nil {
		return ecrResponse{}, fmt.Errorf("reading ECR's answer to %s: %w", operation, err)
	}
	return body, nil
}

// configure loads AWS's settings. The account and the region come from the registry's name, if it has them.
func (e *ecrAPI) configure(ctx context.Context) error {
	hostname := e.host.registry.RegistryStr()
	var options []func(*config.LoadOptions) error
	if match := ecrHostPattern().FindStringSubmatch(hostname); match != nil {
		e.account = match[1]
		options = append(options, config.WithRegion(match[2]))
	}

	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return err
	}
	if settings.Region == "" {
		return errors.New("no AWS region is set: set AWS_REGION")
	}
	if settings.HTTPClient == nil {
		settings.HTTPClient = http.DefaultClient
	}
	e.config = settings
	e.endpoint = cmp.Or(
		os.Getenv("AWS_ENDPOINT_URL_ECR"),
		aws.ToString(settings.BaseEndpoint),
		defaultECREndpoint(hostname, settings.Region),
	)
	return nil
}

// defaultECREndpoint returns the URL of ECR's API. It is a FIPS or a dual-stack one if the registry's name is.
func defaultECREndpoint(hostname, region string) string {
	fips := strings.Contains(hostname, "ecr-fips") || os.Getenv("AWS_USE_FIPS_ENDPOINT") == "true"
	dualStack := strings.HasSuffix(hostname, ".on.aws") || os.Getenv("AWS_USE_DUALSTACK_ENDPOINT") == "true"

	service := "api.ecr"
	if fips {
		service = "ecr-fips"
	}
	domain := "amazonaws.com"
	switch {
	case strings.HasPrefix(region, "cn-"):
		domain = "amazonaws.com.cn"
	case dualStack:
		service = strings.TrimPrefix(service, "api.")
		domain = "api.aws"
	}
	return "https://" + service + "." + region + "." + domain
}
