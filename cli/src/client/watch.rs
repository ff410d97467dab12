//! A stream of news from the controller that outlasts its restarts.

use skerry_proto::Malformed;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tonic::{Response, Status, Streaming};

use super::link::{Retry, Stub, Tries};
use super::{CallError, Link};

/// Follows a job or a step until it is dropped. The controller takes the open call as the sign that
/// the command lives, so a task of its own holds it open whether or not anyone reads the news.
pub struct Watch<T> {
    latest: watch::Receiver<Option<Result<T, CallError>>>,
    follower: JoinHandle<()>,
}

impl<T: Clone + Send + Sync + 'static> Watch<T> {
    pub(super) fn start<Message, Opening>(
        link: Link,
        open: impl Fn(Stub) -> Opening + Send + Sync + 'static,
        read: fn(Message) -> Result<T, Malformed>,
        is_last: fn(&T) -> bool,
    ) -> Self
    where
        Message: Send + 'static,
        Opening: Future<Output = Result<Response<Streaming<Message>>, Status>> + Send,
    {
        let (news, latest) = watch::channel(None);
        let follower = tokio::spawn(async move {
            let mut tries = Tries::new(Retry::ForEver);
            loop {
                let following = async {
                    let mut stream = open(link.stub().await?).await?.into_inner();
                    while let Some(message) = stream.message().await? {
                        let item = read(message).map_err(CallError::from);
                        let is_over = item.as_ref().map_or(true, is_last);
                        news.send_replace(Some(item));
                        if is_over {
                            return Ok(());
                        }
                    }
                    Err(Status::unavailable("the controller has closed the call"))
                };
                let Err(status) = following.await else { return };
                if let Err(error) = tries.failed(&status, &link).await {
                    news.send_replace(Some(Err(error)));
                    return;
                }
            }
        });
        Self { latest, follower }
    }

    /// Shows the news to `look` as well, for as long as any comes.
    pub fn tap(&self, mut look: impl FnMut(&T) + Send + 'static) {
        let mut latest = self.latest.clone();
        tokio::spawn(async move {
            while latest.changed().await.is_ok() {
                if let Some(Ok(news)) = &*latest.borrow_and_update() {
                    look(news);
                }
            }
        });
    }

    /// Waits for news, and gives the latest. After an error or the end it never returns again, and
    /// nothing is lost if it is cancelled, so it suits `select!`.
    pub async fn next(&mut self) -> Result<T, CallError> {
        while self.latest.changed().await.is_ok() {
            if let Some(news) = self.latest.borrow_and_update().clone() {
                return news;
            }
        }
        std::future::pending().await
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.follower.abort();
    }
}
