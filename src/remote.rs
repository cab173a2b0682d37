//! Calling a running service.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use headroom_cluster::text;
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use openssl::x509::X509;

use crate::connect;

const HEADING: &str = "Running service";
const ANSWER_TIME_LIMIT: Duration = Duration::from_secs(20);
/// Several times the answer about 5,000 nodes.
pub const ANSWER_SIZE_LIMIT: usize = 64 << 20;

// Flags shared by the subcommands that can ask a service. A doc comment would become their description.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "remote")]
pub struct Args {
    /// The address of a running Headroom, such as https://localhost:8099
    #[arg(long, value_parser = parse_url, help_heading = HEADING)]
    pub url: Option<Uri>,
    /// The CA that signed its certificate [default: the system's]
    #[arg(long, value_name = "FILE", requires = "url", help_heading = HEADING)]
    certificate_authority: Option<PathBuf>,
    /// Do not check its certificate
    #[arg(long, requires = "url", conflicts_with = "certificate_authority", help_heading = HEADING)]
    insecure_skip_tls_verify: bool,
    /// A certificate to present, for a service with client-ca-file
    #[arg(long, value_name = "FILE", requires_all = ["url", "client_key"], help_heading = HEADING)]
    client_certificate: Option<PathBuf>,
    /// The key of --client-certificate
    #[arg(long, value_name = "FILE", requires = "client_certificate", help_heading = HEADING)]
    client_key: Option<PathBuf>,
}

/// A client of one service. kube's client is hyper-util's, set up for certificates as kubectl takes them.
pub struct Remote {
    client: kube::Client,
    url: Uri,
}

impl Args {
    /// `None` without `--url`.
    pub fn open(&self) -> Result<Option<Remote>> {
        let Some(url) = self.url.clone() else { return Ok(None) };
        let mut config = kube::Config::new(url.clone());
        config.default_retry = false;
        connect::verify_ipv6_as_an_address(&mut config);
        config.accept_invalid_certs = self.insecure_skip_tls_verify;
        if let Some(file) = &self.certificate_authority {
            let der = read_certificates(file)?.into_iter().map(|certificate| certificate.to_der());
            config.root_cert = Some(der.collect::<Result<_, _>>()?);
        }
        let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        config.auth_info.client_certificate = text(&self.client_certificate);
        config.auth_info.client_key = text(&self.client_key);
        let client = config.try_into().context("cannot use --client-certificate and --client-key")?;
        Ok(Some(Remote { client, url }))
    }
}

impl Remote {
    /// The body of a 200 answer to `path`, which may end in a query.
    pub async fn get(&self, path: &str) -> Result<String> {
        self.send(Request::get(path).body(Body::empty())?).await
    }

    /// The body of a 200 answer. Any other status is an error that quotes the answer's first line.
    pub async fn send(&self, request: Request<Body>) -> Result<String> {
        let path = request.uri().path().to_owned();
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let body =
                Limited::new(body, ANSWER_SIZE_LIMIT).collect().await.map_err(|error| anyhow!(error))?;
            anyhow::Ok((head.status, body.to_bytes()))
        };
        let answer = tokio::time::timeout(ANSWER_TIME_LIMIT, exchange).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer in {ANSWER_TIME_LIMIT:?}")));
        let (status, body) = answer.map_err(|error| self.unreachable(&error))?;
        let text = text::decode(&body).map_err(|_| {
            anyhow!(
                "{} answered {path} with {status}, and not in text; check that --url is Headroom's",
                self.url
            )
        })?;
        let first_line = || text.lines().next().unwrap_or_default().chars().take(300).collect::<String>();
        ensure!(status.is_success(), "{} answered {path} with {status}: {}", self.url, first_line());
        Ok(text.into_owned())
    }

    fn unreachable(&self, error: &anyhow::Error) -> anyhow::Error {
        let (url, cause) = (&self.url, error.root_cause().to_string());
        if format!("{error:#}").contains("certificate verify failed") {
            anyhow!(
                "cannot verify the certificate of {url}; pass its CA with --certificate-authority, or --insecure-skip-tls-verify"
            )
        } else {
            anyhow!(
                "cannot reach {url} ({cause}); check the address and its scheme, and any `kubectl port-forward`"
            )
        }
    }
}

/// The certificates of a PEM file, and not a key that may lie beside them.
pub fn read_certificates(file: &Path) -> Result<Vec<X509>> {
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let certificates = X509::stack_from_pem(&pem).unwrap_or_default();
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(certificates)
}

fn parse_url(text: &str) -> Result<Uri> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.context("expected https://HOST:PORT or http://HOST:PORT")
}
