"""Email, contacts and LinkedIn posts."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_messaging.contacts import SaveContacto
    from toolcrib_messaging.linkedin import LinkedInPostTool, linkedin_image_text_post_tool
    from toolcrib_messaging.mail import EmailSMTPTool, EmailTool, send_email_by_smtp_tool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "EmailSMTPTool": "mail",
            "EmailTool": "mail",
            "LinkedInPostTool": "linkedin",
            "SaveContacto": "contacts",
            "linkedin_image_text_post_tool": "linkedin",
            "send_email_by_smtp_tool": "mail",
        },
    )

__all__ = [
    "EmailSMTPTool",
    "EmailTool",
    "LinkedInPostTool",
    "SaveContacto",
    "linkedin_image_text_post_tool",
    "send_email_by_smtp_tool",
]
