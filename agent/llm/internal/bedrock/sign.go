package bedrock

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"pier/agent/auth"
	"pier/agent/llm/internal/adapter"
)

func (d *converse) Post(ctx context.Context, call *adapter.Call, body []byte) (*http.Response, error) {
	account, err := d.load(ctx)
	if err != nil {
		return nil, fmt.Errorf("AWS configuration: %w", err)
	}
	region := d.region(account.Region)
	if !adapter.IsRegion(region) {
		return nil, fmt.Errorf("%q is not an AWS region", region)
	}
	base := strings.TrimRight(cmp.Or(d.Model.BaseURL, d.env.Getenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"), "https://bedrock-runtime."+region+".amazonaws.com"), "/")
	var headers []string
	if call.Key != "" {
		headers = []string{"Authorization", "Bearer " + call.Key}
	}
	req, err := adapter.NewRequest(ctx, base+"/model/"+httpbinding.EscapePath(d.Model.ID, true)+"/converse-stream", call.Header(headers...), body)
	if err != nil {
		return nil, err
	}
	if req.Header.Get("Authorization") == "" {
		keys, err := account.Credentials.Retrieve(ctx)
		if err != nil {
			return nil, fmt.Errorf("no AWS credentials: %w", err)
		}
		sum := sha256.Sum256(body)
		if err := v4.NewSigner().SignHTTP(ctx, keys, req, hex.EncodeToString(sum[:]), "bedrock", region, time.Now()); err != nil {
			return nil, err
		}
	}
	return d.HTTP.Do(req)
}

// region takes the one in the model's ARN or address, then the user's, then one that serves the model.
func (d *converse) region(configured string) string {
	if parts := strings.Split(d.Model.ID, ":"); len(parts) > 3 && parts[0] == "arn" {
		return parts[3]
	}
	if _, rest, found := strings.Cut(d.Model.BaseURL, "//bedrock-runtime."); found {
		region, _, _ := strings.Cut(rest, ".")
		return region
	}
	usual := "us-east-1"
	if strings.HasPrefix(d.Model.ID, "eu.") {
		usual = "eu-central-1"
	}
	return cmp.Or(d.env.Getenv("AWS_REGION"), d.env.Getenv("AWS_DEFAULT_REGION"), configured, usual)
}

// identity is the user's AWS configuration, read at the first request.
type identity struct {
	env     auth.Resolver
	mu      sync.Mutex
	account *aws.Config
}

func (id *identity) load(ctx context.Context) (*aws.Config, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.account != nil {
		return id.account, nil
	}
	// The library reads only the process's environment, so what auth.json says is passed in.
	stored := id.env.Env
	options := []func(*config.LoadOptions) error{config.WithSharedConfigProfile(stored["AWS_PROFILE"]), config.WithRegion(stored["AWS_REGION"])}
	if key := stored["AWS_ACCESS_KEY_ID"]; key != "" {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(key, id.env.Getenv("AWS_SECRET_ACCESS_KEY"), stored["AWS_SESSION_TOKEN"])))
	}
	account, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	if chain, ok := account.Credentials.(aws.CredentialProviderSource); ok && slices.Contains(chain.ProviderSources(), aws.CredentialSourceProcess) {
		for _, source := range account.ConfigSources {
			if profile, ok := source.(config.SharedConfig); ok {
				account.Credentials = id.awayFromProject(account, &profile)
			}
		}
	}
	id.account = &account
	return id.account, nil
}

// awayFromProject rebuilds a profile's credentials so that its credential_process runs where pier's other key commands do.
// The library would run it in the working directory, which is the project.
func (id *identity) awayFromProject(account aws.Config, profile *config.SharedConfig) aws.CredentialsProvider {
	if profile.Source != nil {
		account.Credentials = id.awayFromProject(account, profile.Source)
	} else {
		account.Credentials = processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
			return id.env.Host.Command(ctx, "sh", "-c", profile.CredentialProcess), nil
		}))
	}
	if profile.RoleARN != "" {
		account.Region = cmp.Or(account.Region, "us-east-1")
		account.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(account), profile.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = profile.RoleSessionName
			if profile.ExternalID != "" {
				o.ExternalID = &profile.ExternalID
			}
		})
	}
	return aws.NewCredentialsCache(account.Credentials)
}
