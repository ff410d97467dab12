//! The HTTP port: its socket, its TLS, and the bounds on its connections.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use skerry_config::{DashboardSettings, ListenAddress};
use skerry_proto::lobby::{Lobby, Visitor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_stream::StreamExt;
use tonic::transport::server::{Connected, TcpIncoming};
use tower::Layer;

/// Connections for which no answer is being made: in their handshake, idle, or slow to read.
const MAX_IDLE_CONNECTIONS: usize = 256;
/// A request's line and headers. Browsers add the cookies of every service on the host.
const MAX_HEAD_BYTES: usize = 64 << 10;

pub struct Door {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    /// As `https://head:6820`.
    pub url: String,
    pub port: u16,
}

impl Door {
    /// None if the dashboard is off.
    pub fn bind(settings: &DashboardSettings) -> Result<Option<Self>> {
        let Some(wanted) = &settings.address else { return Ok(None) };
        let files = settings.certificate.as_ref().zip(settings.key.as_ref());
        let tls = files.map(|(certificate, key)| acceptor(certificate, key)).transpose()?;
        let listener = std::net::TcpListener::bind((wanted.host.as_str(), wanted.port))
            .with_context(|| format!("cannot listen on {wanted} (DashboardAddress)"))?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        if tls.is_none() && !bound.ip().is_loopback() {
            tracing::warn!(
                "the dashboard's tokens cross the network in the clear: \
                 set DashboardCertificate and DashboardKey"
            );
        }
        let host = match bound.ip().is_unspecified() {
            true => nix::unistd::gethostname()?.to_string_lossy().into(),
            false => wanted.host.clone(),
        };
        let (scheme, port) = (if tls.is_some() { "https" } else { "http" }, bound.port());
        let url = format!("{scheme}://{}", ListenAddress { host, port });
        Ok(Some(Self { listener: TcpListener::from_std(listener)?, tls, url, port }))
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Dropping it closes every connection.
    pub async fn serve(self, routes: Router) -> Infallible {
        let lobby = Lobby::for_strangers(MAX_IDLE_CONNECTIONS);
        let port = TcpIncoming::from(self.listener).with_nodelay(Some(true));
        let (mut arrivals, mut connections) = (Box::pin(lobby.arrivals(port)), JoinSet::new());
        let mut idlers = Box::pin(lobby.expel_idlers());
        loop {
            tokio::select! {
                never = &mut idlers => return never,
                Some(_) = connections.join_next() => {}
                Some(arrival) = arrivals.next() => {
                    let Ok(visitor) = arrival else { continue };
                    connections.spawn(receive(visitor, self.tls.clone(), routes.clone()));
                }
            }
        }
    }
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

async fn receive(visitor: Visitor, tls: Option<TlsAcceptor>, routes: Router) {
    let service = TowerToHyperService::new(Extension(visitor.connect_info()).layer(routes));
    let socket: Box<dyn Socket> = match tls {
        None => Box::new(visitor),
        Some(tls) => match tls.accept(visitor).await {
            Ok(encrypted) => Box::new(encrypted),
            Err(error) => return tracing::debug!("a dashboard handshake failed: {error}"),
        },
    };
    let mut http = http1::Builder::new();
    // The lobby keeps the time.
    http.max_buf_size(MAX_HEAD_BYTES).header_read_timeout(None);
    http.serve_connection(TokioIo::new(socket), service).await.ok();
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let read = |path: &Path| -> Result<Vec<u8>> {
        let text = std::fs::read(path)?;
        Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
    };
    let chain = read(certificate).and_then(|pem| {
        let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>()?;
        Some(chain).filter(|chain| !chain.is_empty()).context("it holds no certificate in PEM")
    });
    let chain = chain
        .with_context(|| format!("cannot use {} (DashboardCertificate)", certificate.display()))?;
    let secret = read(key).and_then(|pem| {
        PrivateKeyDer::from_pem_slice(&pem).ok().context("it holds no unencrypted key in PEM")
    });
    let secret = secret.with_context(|| format!("cannot use {} (DashboardKey)", key.display()))?;
    #[allow(deprecated, reason = "its other provider needs more than a C compiler to build")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret)
        .context("cannot use DashboardKey with DashboardCertificate")?;
    Ok(Arc::new(config).into())
}
