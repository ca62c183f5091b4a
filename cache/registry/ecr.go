package registry

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	ecrtypes "github.com/aws/aws-sdk-go-v2/service/ecr/types"
	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ecrAPI calls AWS with the credentials of its default chain. The SDK retries when it is throttled.
type ecrAPI struct {
	host    *host
	once    sync.Once
	client  *ecr.Client
	account *string
	err     error
}

func (e *ecrAPI) call(ctx context.Context, operation func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 6*max(e.host.transport.timeout, DefaultTimeout))
	defer cancel()
	e.once.Do(func() {
		options := []func(*config.LoadOptions) error{config.WithRetryMaxAttempts(attempts)}
		if parts := ecrHost().FindStringSubmatch(e.host.registry.RegistryStr()); parts != nil {
			e.account, options = &parts[1], append(options, config.WithRegion(parts[2]))
		}
		var settings aws.Config
		settings, e.err = config.LoadDefaultConfig(ctx, options...)
		e.client = ecr.NewFromConfig(settings)
	})
	if e.err != nil {
		return e.err
	}
	return operation(ctx)
}

func (e *ecrAPI) login(ctx context.Context) (*authn.AuthConfig, error) {
	var credentials authn.AuthConfig
	err := e.call(ctx, func(ctx context.Context) error {
		out, err := e.client.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
		if err != nil {
			return err
		}
		if len(out.AuthorizationData) == 0 {
			return errors.New("ECR returned no token")
		}
		token, err := base64.StdEncoding.DecodeString(aws.ToString(out.AuthorizationData[0].AuthorizationToken))
		credentials.Username, credentials.Password, _ = strings.Cut(string(token), ":")
		return err
	})
	return &credentials, err
}

func (e *ecrAPI) createRepository(ctx context.Context, name string) error {
	return e.call(ctx, func(ctx context.Context) error {
		_, err := e.client.CreateRepository(ctx, &ecr.CreateRepositoryInput{RegistryId: e.account, RepositoryName: &name})
		if _, exists := errors.AsType[*ecrtypes.RepositoryAlreadyExistsException](err); exists {
			return nil
		}
		return err
	})
}

func (e *ecrAPI) deleteImage(ctx context.Context, repository string, digest v1.Hash) error {
	return e.call(ctx, func(ctx context.Context) error {
		out, err := e.client.BatchDeleteImage(ctx, &ecr.BatchDeleteImageInput{
			RegistryId: e.account, RepositoryName: &repository,
			ImageIds: []ecrtypes.ImageIdentifier{{ImageDigest: new(digest.String())}},
		})
		if err != nil {
			return err
		}
		for _, failure := range out.Failures {
			if failure.FailureCode != ecrtypes.ImageFailureCodeImageNotFound {
				return fmt.Errorf("%s: %s", failure.FailureCode, aws.ToString(failure.FailureReason))
			}
		}
		return nil
	})
}

// ECRLogin returns a user and password for the user's own registry, for `docker login`, if that is an ECR.
func (c *Client) ECRLogin(ctx context.Context) (*authn.AuthConfig, error) {
	_, h, err := c.repository(c.options.Host + "/any")
	if err != nil || h.api != ECR {
		return nil, err
	}
	return h.ecr.login(ctx)
}
