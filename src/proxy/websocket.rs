//! Passing a WebSocket on, and closing it so that its client is told why.
//!
//! A close is a frame, and can only go between two of the pod's. So the lengths of those are followed, and nothing else.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

/// A close frame with the code 1001, "going away".
const GOING_AWAY: [u8; 4] = [0x88, 2, 0x03, 0xe9];
/// For the rest of a frame, and again for the client's own close.
const TIME_TO_CLOSE: Duration = Duration::from_millis(400);
const BUFFER_BYTES: usize = 8 * 1024;

/// Where a stream of frames stands.
#[derive(Default)]
struct Frames {
    header: Vec<u8>,
    payload_left: u64,
}

impl Frames {
    /// The bytes that may be passed on without passing the end of a frame. 0 between two.
    fn until_boundary(&self) -> u64 {
        if self.header.is_empty() { self.payload_left } else { 1 }
    }

    fn pass(&mut self, mut bytes: &[u8]) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.payload_left > 0 {
                let skipped = self.payload_left.min(bytes.len() as u64);
                (self.payload_left, bytes) = (self.payload_left - skipped, &bytes[skipped as usize..]);
                continue;
            }
            self.header.push(first);
            bytes = rest;
            let length = match self.header[..] {
                [_, second] if second & 0x7f < 126 => u64::from(second & 0x7f),
                [_, second, high, low] if second & 0x7f == 126 => u64::from(u16::from_be_bytes([high, low])),
                [_, _, ref digits @ ..] if let Ok(digits) = digits.try_into() => u64::from_be_bytes(digits),
                _ => continue,
            };
            let mask = if self.header[1] & 0x80 == 0 { 0 } else { 4 };
            self.payload_left = length.saturating_add(mask);
            self.header.clear();
        }
    }
}

pub(super) async fn pass_on(
    client: impl AsyncRead + AsyncWrite,
    pod: impl AsyncRead + AsyncWrite,
    closing: &CancellationToken,
) {
    let ((mut from_client, mut to_client), (mut from_pod, mut to_pod)) =
        (tokio::io::split(client), tokio::io::split(pod));
    let upward = async {
        tokio::io::copy(&mut from_client, &mut to_pod).await.ok();
        to_pod.shutdown().await.ok();
        tokio::time::sleep(TIME_TO_CLOSE).await;
    };
    let downward = async {
        pass_frames(&mut from_pod, &mut to_client, closing).await.ok();
        to_client.shutdown().await.ok();
    };
    let out_of_time = async {
        closing.cancelled().await;
        tokio::time::sleep(2 * TIME_TO_CLOSE).await;
    };
    tokio::select! { () = upward => {}, () = downward => {}, () = out_of_time => {} }
}

async fn pass_frames(
    pod: &mut (impl AsyncRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
    closing: &CancellationToken,
) -> io::Result<()> {
    let (mut frames, mut buffer) = (Frames::default(), vec![0; BUFFER_BYTES]);
    loop {
        let count = match frames.until_boundary() {
            0 if closing.is_cancelled() => break,
            left if closing.is_cancelled() => {
                pod.read(&mut buffer[..left.min(BUFFER_BYTES as u64) as usize]).await?
            }
            _ => match closing.run_until_cancelled(pod.read(&mut buffer)).await {
                Some(count) => count?,
                None => continue,
            },
        };
        if count == 0 {
            return Ok(());
        }
        frames.pass(&buffer[..count]);
        client.write_all(&buffer[..count]).await?;
        client.flush().await?;
    }
    client.write_all(&GOING_AWAY).await?;
    client.flush().await?;
    // The client's own close reaches the pod, which then hangs up.
    tokio::io::copy(pod, &mut tokio::io::sink()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_frames_are_found_however_the_bytes_are_divided() {
        let frame = |header: &[u8], length: usize| [header, &vec![0x7f; length]].concat();
        let frames = [
            frame(&[0x89, 0], 0),
            frame(&[0x81, 125], 125),
            frame(&[0x82, 126, 1, 0], 256),
            frame(&[0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0], 65_536),
            frame(&[0x81, 0x83], 7),
        ];
        for piece in [1, 3, 100_000] {
            let mut followed = Frames::default();
            for frame in &frames {
                let (most, last) = frame.split_at(frame.len() - 1);
                most.chunks(piece).for_each(|bytes| followed.pass(bytes));
                assert_eq!(followed.until_boundary(), 1);
                followed.pass(last);
                assert_eq!(followed.until_boundary(), 0);
            }
        }
    }
}
